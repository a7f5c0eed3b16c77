/* The recorder's loop: follow the targets, read the records, put them in order, write them. */
#include <time.h>

#include "common/units.h"
#include "recorder/session/overhead.h"
#include "recorder/session/priority.h"
#include "recorder/session/pruning.h"
#include "recorder/session/session.h"
#include "recorder/session/triggers.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"
#include "recorder/targets/scope.h"

#define IDLE_INTERVAL (50 * MILLISECOND)
#define HOUSEKEEPING_INTERVAL (500 * MILLISECOND)
/* After Ctrl-C, the command's own clean-up still belongs in the trace. */
#define INTERRUPT_GRACE SECOND

struct loop {
	struct session *session;
	progress_handler *on_progress;
	uint64_t deadline;
	uint64_t next_housekeeping;
	uint64_t command_ended_at; /* or 0 */
	uint64_t save_asked_at; /* by SIGUSR1 or for the end, while the sources get ready; or 0 */
	unsigned files_asked_for;
	bool is_dump_due; /* by --dump-every */
	bool has_unit_ended; /* and its trace is still to be saved */
	bool is_ending;
	bool must_hurry; /* the end waits for no source */
	bool said_following;
	bool unit_was_running;
	struct pruning pruning;
	struct overhead overhead;
	struct triggers triggers;
};

static uint64_t trace_time(const struct session *session, uint64_t time)
{
	return order_trace_time(&session->pipeline.order, time);
}

static void end_by(struct loop *loop, uint64_t time, const char *reason)
{
	if (time >= loop->deadline)
		return;
	loop->deadline = time;
	loop->session->end_reason = reason;
}

static void ask_for_file(struct loop *loop)
{
	const struct record_config *config = loop->session->config;
	loop->files_asked_for += output_has_series(&config->output);
	if (!config_saves_on_request(config))
		say("warning: SIGUSR1 does nothing without --keep or --rotate, or else --scan");
	else if (!loop->is_ending)
		loop->save_asked_at = clock_now();
}

static struct error *request_files(struct loop *loop)
{
	struct output *output = loop->session->output;
	uint64_t time = trace_time(loop->session, clock_now());
	for (; loop->files_asked_for; loop->files_asked_for--)
		TRY(output_request_file(output, time, "SIGUSR1"));
	if (loop->has_unit_ended && !loop->is_ending &&
	    output_has_series(&loop->session->config->output))
		TRY(output_request_file(output, time, "the unit's processes ended"));
	loop->has_unit_ended = false;
	/* Another trace that is about to be saved stands for the period's. */
	bool is_due = loop->is_dump_due && !loop->is_ending && !output_has_requests(output);
	loop->is_dump_due = false;
	return is_due ? output_request_file(output, time, "--dump-every") : NULL;
}

static struct error *check_triggers(struct loop *loop)
{
	struct session *session = loop->session;
	const struct output_config *config = &session->config->output;
	uint64_t time = trace_time(session, clock_now());
	if (!loop->is_ending && triggers_period_ends(&loop->triggers, config, time)) {
		loop->is_dump_due = true;
		loop->save_asked_at = loop->save_asked_at ?: clock_now();
	}
	/* This dump waits for no scan, which would take time and memory when both are short. */
	return triggers_rss_is_reached(&loop->triggers, config, &session->targets.processes, time)
		       ? output_request_file(session->output, time, "--dump-at-rss was reached")
		       : NULL;
}

static void handle_signals(struct loop *loop)
{
	struct session *session = loop->session;
	struct launch *launch = &session->targets.launch;
	bool has_command = session->config->target.kind == TARGET_COMMAND;
	for (struct received_signal signal; (signal = signals_take(session->signals)).number;) {
		uint64_t grace = signal.from_terminal && has_command ? INTERRUPT_GRACE : 0;
		if (launch->state != LAUNCH_ENDED &&
		    config_forwards(session->config, signal.number)) {
			signals_forward(signal, launch->pid);
		} else if (signal.asks_to_stop) {
			loop->must_hurry = loop->is_ending;
			end_by(loop, clock_now() + grace, "stopped by a signal");
		} else if (signal.number == SIGUSR1) {
			ask_for_file(loop);
		}
	}
	launch_update(launch);
}

/* *read_until is the time up to which no BPF record is left unread. */
static struct error *read_records(struct session *session, uint64_t *read_until,
				  struct round_wishes *wishes)
{
	uint64_t now = *read_until = clock_now();
	TRY(watcher_catch_up(session->targets.watcher, now));
	TRY(scope_update(&session->targets));
	TRY(source_set_update(&session->sources, wishes));
	if (session->transport)
		TRY(transport_drain(session->transport, read_until));
	wishes->has_more_work |= *read_until < now;
	return source_set_report_losses(&session->sources);
}

/*
 * How long events are kept back, in case a BPF program has stalled between stamping an earlier one
 * and publishing it. The agent's threads wait while their rings are full, so the delay shrinks as
 * those fill: a late event does less harm than a target that is held up.
 */
static uint64_t order_delay(const struct source_set *sources, bool is_pressed)
{
	if (!sources->uses_bpf)
		return 0;
	if (!is_pressed)
		return 250 * MILLISECOND;
	return sources->uses_uprobes ? 10 * MILLISECOND : MILLISECOND;
}

/* A source's release can find further exits, so exits are written on both sides of it. */
static struct error *release_events(struct session *session, uint64_t until)
{
	TRY(processes_write_exits(&session->targets.processes, until));
	TRY(CALL_EACH(&session->sources, release, until));
	TRY(processes_write_exits(&session->targets.processes, until));
	return order_release(&session->pipeline.order, until);
}

static struct error *keep_house(struct loop *loop, uint64_t written_until)
{
	struct session *session = loop->session;
	struct processes *processes = &session->targets.processes;
	uint64_t now = clock_now();
	if (now < loop->next_housekeeping)
		return NULL;
	loop->next_housekeeping = now + HOUSEKEEPING_INTERVAL;

	/* A command that is over at once gets no status line. */
	if (trace_time(session, now) >= HOUSEKEEPING_INTERVAL)
		loop->on_progress(session, trace_time(session, now));
	/* A late event still needs its process, so that is kept for another second. */
	return processes_retire(processes, written_until - MIN(written_until, SECOND));
}

/* The RSS alone is not worth a recording, so that ends with the heap unless it has more. */
static struct error *limit_overhead(struct loop *loop)
{
	struct session *session = loop->session;
	if (!(session->config->sources & SOURCE_HEAP) || loop->overhead.is_exceeded)
		return NULL;
	TRY(overhead_update(&loop->overhead, &session->sources));
	if (!loop->overhead.is_exceeded)
		return NULL;
	if (session->config->sources == SOURCE_HEAP)
		end_by(loop, 0, "--max-overhead was exceeded");
	return session->config->sources != SOURCE_HEAP || session->config->scan.is_wanted
		       ? source_set_stop_heap(&session->sources, clock_now())
		       : NULL;
}

/* Ends the recording once it is known what the command has left running, or that nothing is. */
static struct error *look_after_command(struct loop *loop, uint64_t fed_until,
					struct round_wishes *wishes)
{
	struct targets *targets = &loop->session->targets;
	struct survivors *survivors = &targets->survivors;
	loop->command_ended_at = loop->command_ended_at ?: clock_now();
	/* Its last events are written by now, and a descendant may get the same pid. */
	if (targets->pipeline->order.released_time > loop->command_ended_at + SECOND)
		targets->launch.pid = 0;

	TRY(survivors_update(survivors, &targets->processes, fed_until));
	if (survivors->are_gone || (survivors->pids.count && !targets->config->follow)) {
		end_by(loop, 0,
		       loop->said_following ? "the command's descendants ended"
					    : "the command ended");
	} else if (!survivors->pids.count) {
		wishes->longest_sleep = MIN(wishes->longest_sleep, MILLISECOND);
	} else if (!loop->said_following) {
		loop->said_following = true;
		say("%s ended; following its descendants%s", targets->launch.name,
		    config_way_to_end(loop->session->config));
	}
	return NULL;
}

/* A service's last moments are saved at once, before its next run pushes them out of the window. */
static struct error *look_after_units(struct loop *loop)
{
	struct targets *targets = &loop->session->targets;
	if (loop->unit_was_running && !targets->processes.running) {
		say("the unit's processes ended; waiting for new ones");
		loop->has_unit_ended = true;
		loop->save_asked_at = loop->save_asked_at ?: clock_now();
	}
	TRY(loop->is_ending ? NULL : targets_follow_units(targets));
	loop->unit_was_running = targets->processes.running;
	return NULL;
}

static struct error *run_round(struct loop *loop, struct round_wishes *wishes)
{
	struct session *session = loop->session;
	struct targets *targets = &session->targets;
	handle_signals(loop);
	bool held = targets->launch.state == LAUNCH_HELD;

	uint64_t until;
	uint64_t watched_until = clock_now();
	TRY(read_records(session, &until, wishes));
	/* The sources' updates have set the probes that the command was held for. */
	if (held)
		launch_resume(&targets->launch);
	until -= MIN(until, order_delay(&session->sources, wishes->is_pressed));
	until = MIN(until, wishes->complete_until);
	TRY(release_events(session, until));
	TRY(check_triggers(loop));
	TRY(output_advance(session->output, trace_time(session, until)));
	TRY(keep_house(loop, until));
	TRY(pruning_update(&loop->pruning, session));
	TRY(limit_overhead(loop));

	if (output_is_full(session->output))
		end_by(loop, 0, OUTPUT_FULL_REASON);
	else if (targets->launch.state == LAUNCH_ENDED)
		TRY(look_after_command(loop, targets->watcher ? watched_until : until, wishes));
	else if (targets->config->kind == TARGET_UNITS)
		TRY(look_after_units(loop));
	else if (targets->config->kind == TARGET_PIDS && !targets->processes.running)
		end_by(loop, 0, "the traced processes ended");
	return NULL;
}

static struct error *finish(struct session *session)
{
	struct pipeline *pipeline = &session->pipeline;
	struct targets *targets = &session->targets;
	launch_release(&targets->launch);
	uint64_t stopped_at = clock_now();
	TRY(watcher_catch_up(targets->watcher, stopped_at));
	if (!targets->config->follow)
		TRY(survivors_warn(&targets->survivors, &targets->processes));
	TRY(source_set_stop(&session->sources, stopped_at));
	for (uint64_t until = 0, end = clock_now(); until < end;)
		TRY(read_records(session, &until, &NO_WISHES));
	if (session->core && (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) > pipeline->header.cpu_count)
		TRY(pipeline_warn(
			pipeline, SOURCE_ALL, EVERY_PROCESS,
			"a CPU came online during the recording, and events on it may be missing"));
	TRY(release_events(session, stopped_at));
	TRY(CALL_EACH(&session->sources, finish));
	TRY(processes_write_exits(&targets->processes, UINT64_MAX));
	TRY(order_release(&pipeline->order, UINT64_MAX));
	return output_finish(session->output, trace_time(session, stopped_at), session->end_reason);
}

/* A round that waited for the output would keep the probes in the target beyond the deadline. */
static void wait_for_output(struct loop *loop)
{
	while (output_is_backed_up(loop->session->output) && clock_now() < loop->deadline) {
		nanosleep(&(struct timespec){ .tv_nsec = MILLISECOND }, NULL);
		handle_signals(loop);
	}
}

/* Whether what has been asked for can be saved now. The first call after the deadline asks. */
static bool is_ready_to_save(struct loop *loop, struct round_wishes *wishes)
{
	struct session *session = loop->session;
	if (!loop->is_ending && clock_now() >= loop->deadline) {
		loop->is_ending = wishes->has_more_work = true;
		loop->save_asked_at = clock_now();
	}
	if (loop->must_hurry || output_is_full(session->output))
		return true;
	return loop->save_asked_at &&
	       source_set_is_ready_to_save(&session->sources, loop->save_asked_at, loop->is_ending);
}

struct error *session_run(struct session *session, progress_handler *on_progress)
{
	struct loop loop = { session, on_progress, .deadline = UINT64_MAX,
			     .overhead.limit = session->config->max_overhead };
	if (session->config->scan.is_census)
		end_by(&loop, 0, "the census was taken");
	if (session->config->duration)
		end_by(&loop, clock_now() + session->config->duration, "the duration was reached");

	struct priority priority CLEANUP(priority_deinit);
	priority_init(&priority, session->sources.uses_uprobes);
	for (;;) {
		wait_for_output(&loop);
		struct round_wishes wishes = NO_WISHES;
		TRY(run_round(&loop, &wishes));
		if (is_ready_to_save(&loop, &wishes)) {
			TRY(request_files(&loop));
			if (loop.is_ending)
				return finish(session);
			loop.save_asked_at = 0;
		}
		uint64_t rest = MIN(wishes.longest_sleep, IDLE_INTERVAL);
		if (!loop.is_ending)
			rest = MIN(rest, loop.deadline - MIN(loop.deadline, clock_now()));
		priority_rest(&priority, &session->poller, wishes.has_more_work ? 0 : rest);
	}
}
