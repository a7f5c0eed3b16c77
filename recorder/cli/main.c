/* reel-record: records a command or running processes into a trace. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/units.h"
#include "recorder/cli/check.h"
#include "recorder/cli/options.h"
#include "recorder/cli/status.h"
#include "recorder/system/messages.h"

/*
 * A command that outlives its recording runs on, and the recorder waits to pass its status on. A
 * signal that did not come from the terminal has not reached the command, and so ends the wait
 * unless it is forwarded.
 */
static int wait_for_command(const struct record_config *config, struct launch *launch, int signals)
{
	launch_update(launch);
	if (launch->state != LAUNCH_ENDED)
		say("waiting for %s (pid %d) to exit", launch->name, launch->pid);
	while (launch->state != LAUNCH_ENDED) {
		poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, -1);
		struct received_signal signal = signals_take(signals);
		launch_update(launch);
		if (launch->state == LAUNCH_ENDED || !signal.number)
			continue;
		if (config_forwards(config, signal.number))
			signals_forward(signal, launch->pid);
		else if (signal.asks_to_stop && !signal.from_terminal)
			return 128 + signal.number;
	}
	return launch_exit_status(launch);
}

static struct error *run_session(struct session *session, const struct record_config *config)
{
	TRY(session_init(session, config));
	session->pipeline.on_warning = print_warning;
	TRY(session_prepare(session));
	TRY(session_start_targets(session));
	if (config->target.kind != TARGET_COMMAND && !config->scan.is_census)
		TRY(print_start(session));
	TRY(session_run(session, print_progress));
	if (config->scan.is_census && !session->pipeline.scans)
		return error_create("no process could be scanned");
	print_summary(session);
	return NULL;
}

static int record(const struct record_config *config)
{
	struct session session;
	struct error *error = run_session(&session, config);
	bool failed = error;
	if (failed && error_number(error) == EMFILE)
		error = error_wrap(error,
				   "the hard limit on open files is too low (raise ulimit -n)");
	say_error(error);
	session_deinit(&session);

	struct launch *launch = &session.targets.launch;
	int status = launch->state == LAUNCH_NONE
			     ? 0
			     : wait_for_command(config, launch, session.signals);
	/* A service manager restarts the service only once the recorder has ended. */
	archive_wait(session.archive, config->target.forwards_signals ? 5 * SECOND : UINT64_MAX);
	archive_destroy(session.archive);
	/* To a service manager, death by SIGTERM is a clean stop, and the status 143 a failure. */
	if (config->target.forwards_signals && session.targets.are_set_up) {
		if (WIFSIGNALED(launch->status))
			signals_die_of(WTERMSIG(launch->status));
		return status;
	}
	return failed && !launch->could_not_run ? STATUS_OWN_FAILURE : status;
}

/* If stderr is closed, the trace could get descriptor 2, and messages would land in it. */
static void occupy_standard_descriptors(void)
{
	int descriptor;
	do
		descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (descriptor >= 0 && descriptor <= STDERR_FILENO);
	close_if_open(&descriptor);
}

/* Under a lower limit the recorder would crash, and its status pass for the command's. */
static struct error *check_own_stack(void)
{
	struct rlimit stack;
	if (getrlimit(RLIMIT_STACK, &stack) != 0 || stack.rlim_cur >= 96 * KIB)
		return NULL;
	return error_create(
		"the recorder needs a stack of 96 KiB: raise ulimit -s, and give the command "
		"its lower limit with prlimit --stack");
}

int main(int count UNUSED, char **arguments)
{
	occupy_standard_descriptors();
	struct options options CLEANUP(options_deinit);
	struct error *error = options_parse(&options, arguments) ?: check_own_stack();
	if (error) {
		say_error(error);
		return STATUS_OWN_FAILURE;
	}
	if (options.action == ACTION_RECORD)
		return record(&options.config);
	if (options.action == ACTION_CHECK)
		check_machine();
	else if (options.action == ACTION_HELP)
		options_print_help();
	else
		puts("reel-record " REEL_VERSION);
	return 0;
}
