/* Starts the command or attaches to the processes, and has the first probes set in them. */
#include "common/units.h"
#include "recorder/session/session.h"
#include "recorder/system/clock.h"
#include "recorder/targets/commands.h"

static struct error *attach_to_processes(struct session *session)
{
	TRY(targets_attach(&session->targets));
	TRY(CALL_EACH(&session->sources, start));
	return source_set_update(&session->sources, &NO_WISHES);
}

/* Sets probes in the libraries that the loader has mapped. */
static struct error *probe_held_command(struct session *session)
{
	const struct launch *launch = &session->targets.launch;
	if (launch->state == LAUNCH_HELD && procfs_is_32_bit(launch->pid))
		return error_create("%s is a 32-bit program; only 64-bit ones can be traced",
				    launch->name);
	TRY(watcher_catch_up(session->targets.watcher, clock_now()));
	return source_set_update(&session->sources, &NO_WISHES);
}

/*
 * A user function that cannot be counted must be refused before the trace begins. It lies in the
 * program itself, so wrappers such as env are first followed to that.
 */
static struct error *probe_command(struct session *session)
{
	/* No records are read meanwhile, so a wrapper that takes longer is left to the loop. */
	const uint64_t patience = 2 * SECOND;

	struct launch *launch = &session->targets.launch;
	launch_wait_for_hold(launch, UINT64_MAX);
	TRY(probe_held_command(session));
	if (!count_requests_have(&session->config->counters.functions, COUNT_USER))
		return NULL;
	uint64_t deadline = clock_now() + patience;
	while (launch->state == LAUNCH_HELD && launch_is_in_wrapper(launch)) {
		launch_resume(launch);
		launch_wait_for_hold(launch, deadline);
		TRY(probe_held_command(session));
	}
	return NULL;
}

static struct error *start_command(struct session *session)
{
	const struct target_config *target = &session->config->target;
	struct launch *launch = &session->targets.launch;
	struct launch_request request = { target->command, target->user, &session->inheritance,
					  source_set_prepare_command, &session->sources };
	TRY(targets_fork_command(&session->targets, &request));
	TRY(CALL_EACH(&session->sources, start));
	bool hold = (session->sources.uses_uprobes || session->sources.injects) &&
		    !ptrace_would_change(target->command);
	TRY(launch_start(launch, hold));
	return launch_is_traced(launch) ? probe_command(session) : NULL;
}

struct error *session_start_targets(struct session *session)
{
	if (signals_stop_is_pending())
		return error_create("a signal came before the recording began");
	/* This moment becomes the trace's time 0. */
	session->pipeline.order.start_time = session->pipeline.header.monotonic_start = clock_now();
	session->pipeline.header.wall_clock_start = clock_read(CLOCK_REALTIME);

	bool launches = session->config->target.kind == TARGET_COMMAND;
	struct error *error = launches ? start_command(session) : attach_to_processes(session);
	error = error ?: output_begin(session->output);
	if (error)
		launch_abandon(&session->targets.launch);
	session->targets.are_set_up = !error;
	return error;
}
