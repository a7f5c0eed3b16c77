#include "analyzer/commands/follower.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "analyzer/playback/growing_trace.h"
#include "common/clock.h"

/* A report is followed by a pause of this many times its cost, so that it takes 5% of a core. */
enum { PAUSE_PER_COST = 19 };

struct follower {
	struct invocation *invocation;
	FILE *pipe;
	struct growing_trace trace;
	bool has_news; /* bytes have come since the last report */
	struct byte_source source; /* it goes on in a copy alone */
	uint64_t lookup_cost; /* for the latest report */
	uint64_t next_report; /* 0 until the first */
};

static void die_with_parent(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* With that of the copies and of the workers that have ended. */
static uint64_t processor_time(void)
{
	struct rusage children = { 0 };
	getrusage(RUSAGE_CHILDREN, &children);
	return clock_read(CLOCK_PROCESS_CPUTIME_ID) +
	       (children.ru_utime.tv_sec + children.ru_stime.tv_sec) * SECOND +
	       (children.ru_utime.tv_usec + children.ru_stime.tv_usec) * MICROSECOND;
}

static uint64_t period_after(const struct follower *follower, uint64_t report_cost)
{
	return MAX(follower->invocation->options.watch,
		   (follower->lookup_cost + report_cost) * PAUSE_PER_COST);
}

/* Returns twice: in the copy at once, and in the follower once the copy has sent its report. */
static struct error *fork_for_report(struct follower *follower, struct playback *playback)
{
	/*
	 * Lines are looked up before the fork, so that each frame costs only once. The first lookup
	 * belongs to reading the trace so far, and earns no pause.
	 */
	uint64_t start = processor_time();
	TRY(debuginfo_resolve_all(playback->symbols.debuginfo));
	uint64_t looked_up = processor_time();
	follower->lookup_cost = follower->next_report ? looked_up - start : 0;

	pid_t copy = fork();
	if (copy < 0)
		return error_from_errno(errno, "cannot start a process");
	if (copy == 0) {
		die_with_parent();
		follower->source.goes_on = true;
		return NULL;
	}
	int status = 0;
	waitpid(copy, &status, 0);
	if (WIFSIGNALED(status))
		return error_create("the process that makes a report has ended: %s",
				    strsignal(WTERMSIG(status)));
	follower->has_news = false;
	follower->next_report =
		clock_read(CLOCK_MONOTONIC) + period_after(follower, processor_time() - looked_up);
	return NULL;
}

static struct error *read_or_report(void *context, void *bytes, size_t *size)
{
	struct follower *follower = context;
	struct growing_trace *trace = &follower->trace;
	const struct analysis *analysis = follower->invocation->analysis;
	struct playback *playback = analysis ? analysis->playback : NULL;
	for (size_t room = *size; !follower->source.goes_on;) {
		*size = room;
		TRY(growing_trace_read(trace, playback, bytes, size));
		follower->has_news |= *size > 0;
		if (*size || trace->has_ended)
			return NULL;
		/* A header alone would make a report of a target that allocates nothing. */
		if (playback && catalog_count(playback->catalog, TABLE_THREADS) > 1 &&
		    follower->has_news && clock_read(CLOCK_MONOTONIC) >= follower->next_report)
			TRY(fork_for_report(follower, playback));
		else
			growing_trace_wait(trace);
	}
	*size = 0;
	return NULL;
}

/* Leaves the report in *text, and what is known of it in `header`. */
static struct error *make_report(const struct command *command, struct invocation *invocation,
				 struct update_header *header, char **text)
{
	invocation->output.file = open_memstream(text, &header->size);
	TRY_MEMORY(invocation->output.file);
	TRY(command_open_traces(command, invocation));
	struct playback *playback = invocation->analysis->playback;
	struct error *error = command->run(invocation);
	header->wall_clock = playback->header->wall_clock_start + playback->status->end_time;
	return error;
}

/* Whatever the follower holds goes with its exit, and none of its parent's buffers is written. */
static _Noreturn void follow(const struct command *command, struct follower follower)
{
	struct invocation *invocation = follower.invocation;
	struct growing_trace *trace = &follower.trace;
	struct update_header header = { 0 };
	char *text = NULL;
	struct error *error = growing_trace_init(trace, &invocation->options.files);
	follower.source = (struct byte_source){ read_or_report, &follower, .name = trace->name };
	invocation->source = &follower.source;
	error = error ?: make_report(command, invocation, &header, &text);

	/* A copy's other errors can pass, as that of a process that has not started yet. */
	header.is_last = !follower.source.goes_on || (error && error_number(error) == ENOMEM);
	header.is_error = error;
	header.error_number = error ? error_number(error) : 0;
	header.period = period_after(&follower, processor_time()); /* it starts anew at a fork */
	header.size = error ? strlen(error_message(error)) : header.size;
	fwrite(&header, sizeof(header), 1, follower.pipe);
	fwrite(error ? error_message(error) : text, header.size, 1, follower.pipe);
	fflush(follower.pipe);
	_exit(EXIT_SUCCESS);
}

struct error *follower_start(const struct command *command, struct invocation *invocation,
			     pid_t *follower, int *descriptor)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_from_errno(errno, "cannot make a pipe");
	*descriptor = ends[0];
	FILE *pipe AUTO_FCLOSE = fdopen(ends[1], "w");
	/* The warnings are in each report, and would else be repeated on standard error. */
	int nowhere AUTO_CLOSE = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (!pipe || nowhere < 0 || (*follower = fork()) < 0)
		return error_from_errno(errno, "cannot start a process");
	if (*follower)
		return NULL;
	die_with_parent();
	close(ends[0]);
	dup2(nowhere, STDERR_FILENO);
	follow(command, (struct follower){ .invocation = invocation, .pipe = pipe });
}
