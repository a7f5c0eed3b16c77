/* reel-record: records a command or running processes into a trace. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>

#include "recorder/cli/check.h"
#include "recorder/cli/options.h"
#include "recorder/session/recorder.h"
#include "recorder/system/messages.h"
#include "recorder/system/signals.h"

/* A command that outlives its recording runs on. A signal to the recorder alone ends the wait. */
static int wait_for_command(struct launch *launch, int signals)
{
	launch_update(launch);
	if (launch->state != LAUNCH_ENDED)
		say("waiting for %s (pid %d) to exit", launch->name, launch->pid);
	while (launch->state != LAUNCH_ENDED) {
		poll(&(struct pollfd){ signals, POLLIN, 0 }, 1, -1);
		struct received_signal signal = signals_take(signals);
		launch_update(launch);
		if (launch->state != LAUNCH_ENDED && signal_asks_to_stop(signal.number) &&
		    !signal.from_terminal)
			return 128 + signal.number;
	}
	return launch_exit_status(launch);
}

static void print_warning(const char *text)
{
	say("warning: %s", text);
}

static int record(const struct record_config *config)
{
	struct recorder recorder;
	struct error *error = recorder_init(&recorder, config, print_warning);
	error = error ?: recorder_begin(&recorder);
	error = error ?: recorder_run(&recorder);
	bool failed = error;
	if (failed && error_number(error) == EMFILE)
		error = error_wrap(error,
				   "the hard limit on open files is too low (raise ulimit -n)");
	say_error(error);
	recorder_deinit(&recorder);

	struct launch *launch = &recorder.recording.launch;
	int status = launch->state == LAUNCH_NONE ? 0 : wait_for_command(launch, recorder.signals);
	return failed && !launch->could_not_run ? STATUS_OWN_FAILURE : status;
}

/* Otherwise the trace could get descriptor 2, and messages would land in it. */
static void occupy_standard_descriptors(void)
{
	int descriptor;
	do
		descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (descriptor >= 0 && descriptor <= STDERR_FILENO);
	close_at_exit(&descriptor);
}

int main(int count, char **arguments)
{
	(void)count;
	occupy_standard_descriptors();
	struct options options CLEANUP(options_deinit);
	struct error *error = options_parse(&options, arguments);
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
