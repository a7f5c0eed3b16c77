/* This process only shows what its follower sends, so it answers keys during the longest read. */
#include "analyzer/commands/watch.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "analyzer/commands/follower.h"
#include "analyzer/emit/capture.h"
#include "analyzer/emit/screen.h"
#include "analyzer/emit/terminal.h"
#include "analyzer/emit/text.h"
#include "common/clock.h"

/* A recorder writes twice a second, however idle its target is. */
#define LONGEST_SILENCE (5 * SECOND)

struct watch {
	bool writes_json;
	const struct output *output;
	struct screen screen;
	pid_t follower;
	int updates;
	int signals;
	bool is_over;

	struct update_header latest;
	char *text; /* of the latest update; NULL until the first */
	uint64_t arrival; /* of that */
	bool has_told_of_silence;
};

static void watch_deinit(struct watch *watch)
{
	screen_release(&watch->screen);
	if (watch->follower > 0) {
		kill(watch->follower, SIGKILL);
		waitpid(watch->follower, NULL, 0);
	}
	close_if_open(&watch->updates);
	close_if_open(&watch->signals);
	free(watch->text);
}

static uint64_t age_of_report(const struct watch *watch)
{
	uint64_t now = clock_read(CLOCK_REALTIME);
	return now - MIN(now, watch->latest.wall_clock);
}

static bool is_overdue(const struct watch *watch)
{
	return watch->text && clock_read(CLOCK_MONOTONIC) - watch->arrival >
				      2 * watch->latest.period + LONGEST_SILENCE;
}

static struct unit_text time_of_report(const struct watch *watch)
{
	struct unit_text text = { "" };
	struct tm parts;
	time_t time = watch->latest.wall_clock / SECOND;
	if (localtime_r(&time, &parts))
		strftime(text.text, sizeof(text.text),
			 age_of_report(watch) < 3600 * SECOND ? "%T" : "%F %T", &parts);
	return text;
}

static void write_top_line(const struct watch *watch, const struct output *line)
{
	if (!watch->text) {
		output_print(line, STYLE_FAINT, "Reading the trace so far");
	} else {
		output_print(line, is_overdue(watch) ? STYLE_YELLOW : STYLE_FAINT,
			     "As of %s, %s ago; ", time_of_report(watch).text,
			     format_duration(age_of_report(watch)).text);
		if (is_overdue(watch))
			output_print(line, STYLE_YELLOW, "has the recorder stopped?");
		else
			output_print(line, STYLE_FAINT, "every %s",
				     format_duration(watch->latest.period).text);
	}
	output_print(line, STYLE_FAINT, " (%s quits)", watch->screen.has_keys ? "q" : "Ctrl-C");
}

static struct error *draw(struct watch *watch)
{
	struct capture top CLEANUP(capture_deinit) = { 0 };
	struct capture message CLEANUP(capture_deinit) = { 0 };
	TRY(capture_begin(&top));
	write_top_line(watch,
		       &(struct output){ .file = top.file, .colour = watch->output->colour });
	TRY(capture_end(&top));
	if (watch->latest.is_error) {
		TRY(capture_begin(&message));
		text_line(message.file, "Waiting, since %s", watch->text);
		TRY(capture_end(&message));
	}
	return screen_draw(&watch->screen, top.text, message.text ?: watch->text ?: "");
}

/* For a file or a pipe, and for the terminal once the screen is released. */
static struct error *print_report(struct watch *watch)
{
	if (!watch->writes_json)
		output_print(watch->output, STYLE_FAINT, "As of %s%s:", time_of_report(watch).text,
			     watch->latest.is_last ? ", the end" : "");
	printf(watch->writes_json ? "%s" : watch->is_over ? "\n%s" : "\n%s\n", watch->text);
	if (fflush(stdout) == 0)
		return NULL;
	watch->is_over = true;
	return errno == EPIPE ? NULL : error_from_errno(errno, "cannot write standard output");
}

static bool receive(int descriptor, void *bytes, size_t size)
{
	for (ssize_t count; size; size -= count, bytes = (char *)bytes + count) {
		if ((count = read(descriptor, bytes, size)) <= 0)
			return false;
	}
	return true;
}

static struct error *take_update(struct watch *watch)
{
	struct update_header header;
	char *text AUTO_FREE = NULL;
	if (receive(watch->updates, &header, sizeof(header)))
		TRY_ALLOCATE(text, header.size + 1);
	if (!text || !receive(watch->updates, text, header.size))
		return error_create("the process that reads the trace was killed");
	if (header.is_error && header.is_last)
		return error_of_kind(header.error_number, "%s", text);

	bool is_repeat = watch->latest.is_error && header.is_error;
	free(watch->text);
	watch->text = TAKE(text);
	watch->latest = header;
	watch->arrival = clock_read(CLOCK_MONOTONIC);
	watch->has_told_of_silence = false;
	watch->is_over = header.is_last;
	if (watch->screen.is_taken || is_repeat)
		return NULL;
	if (!header.is_error)
		return print_report(watch);
	text_line(stderr, "reel: waiting, since %s", watch->text);
	return NULL;
}

static void take_keys(struct watch *watch)
{
	struct screen *screen = &watch->screen;
	char keys[64];
	ssize_t count = read(STDIN_FILENO, keys, sizeof(keys));
	watch->is_over |= count <= 0;
	/* The arrows send codes that end in A and B, and the page keys ones with 5 and 6. */
	for (ssize_t index = 0; index < count; index++) {
		char key = keys[index];
		size_t rows = strchr("56b ", key) ? screen->page_rows : 1;
		if (key == 'q' || key == 'Q')
			watch->is_over = true;
		else if (key && strchr("Ak5b", key))
			screen->first_row -= MIN(rows, screen->first_row);
		else if (key && strchr("Bj6 ", key))
			screen->first_row += rows;
	}
}

static void take_signal(struct watch *watch)
{
	struct signalfd_siginfo signal;
	if (!receive(watch->signals, &signal, sizeof(signal)) || signal.ssi_signo == SIGWINCH)
		return;
	if (signal.ssi_signo != SIGTSTP) {
		watch->is_over = true;
		return;
	}
	bool was_taken = watch->screen.is_taken;
	screen_release(&watch->screen);
	raise(SIGSTOP);
	if (was_taken)
		screen_take(&watch->screen);
}

/* The follower inherits the mask, so a key that signals the whole job leaves it to this process. */
static struct error *catch_signals(struct watch *watch)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGTSTP, SIGWINCH };
	sigset_t set;
	sigemptyset(&set);
	for (size_t index = 0; index < ARRAY_LENGTH(numbers); index++) {
		/* One that is ignored, as under nohup, stays so. */
		struct sigaction action;
		if (sigaction(numbers[index], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
			sigaddset(&set, numbers[index]);
	}
	sigprocmask(SIG_BLOCK, &set, NULL);
	watch->signals = signalfd(-1, &set, SFD_CLOEXEC);
	return watch->signals < 0 ? error_from_errno(errno, "cannot wait for signals") : NULL;
}

static struct error *show_updates(struct watch *watch)
{
	while (!watch->is_over) {
		if (watch->screen.is_taken) {
			TRY(draw(watch));
		} else if (is_overdue(watch) && !watch->has_told_of_silence) {
			watch->has_told_of_silence = true;
			text_line(stderr,
				  "reel: the trace has nothing after %s: has the recorder stopped?",
				  time_of_report(watch).text);
		}
		struct pollfd inputs[] = { { watch->updates, POLLIN, 0 },
					   { watch->signals, POLLIN, 0 },
					   { watch->screen.has_keys ? STDIN_FILENO : -1, POLLIN,
					     0 } };
		poll(inputs, ARRAY_LENGTH(inputs), 1000);
		if (inputs[0].revents)
			TRY(take_update(watch));
		if (inputs[1].revents)
			take_signal(watch);
		else if (inputs[2].revents)
			take_keys(watch);
	}
	return NULL;
}

struct error *watch_run(const struct command *command, struct invocation *invocation)
{
	struct watch watch CLEANUP(watch_deinit) = {
		.writes_json = option_given(&invocation->options, OPTION_JSON),
		.output = &invocation->output,
		.updates = -1,
		.signals = -1,
	};
	TRY(output_open(&invocation->output));
	TRY(catch_signals(&watch));
	TRY(follower_start(command, invocation, &watch.follower, &watch.updates));
	bool draws = terminal_takes_codes(STDOUT_FILENO) && !watch.writes_json;
	if (draws)
		screen_take(&watch.screen);
	struct error *error = show_updates(&watch);
	screen_release(&watch.screen);
	if (watch.latest.is_error)
		return error ?: error_create("%s", watch.text);
	struct error *unprinted AUTO_ERROR = draws && watch.text ? print_report(&watch) : NULL;
	return error ?: TAKE(unprinted);
}
