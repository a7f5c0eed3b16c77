/* The recorder's loop: follow the targets, read the records, put them in order, write them. */
#include <time.h>

#include "common/units.h"
#include "recorder/session/priority.h"
#include "recorder/session/pruning.h"
#include "recorder/session/recorder.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"
#include "recorder/system/signals.h"
#include "recorder/targets/scope.h"

#define IDLE_INTERVAL (50 * MILLISECOND)
#define HOUSEKEEPING_INTERVAL (500 * MILLISECOND)
/* After Ctrl-C, the command's own clean-up still belongs in the trace. */
#define INTERRUPT_GRACE SECOND

struct loop {
	struct recorder *recorder;
	uint64_t deadline;
	const char *deadline_reason;
	uint64_t next_housekeeping;
	struct pruning pruning;
	bool was_pressed; /* in any round */
};

static void end_by(struct loop *loop, uint64_t time, const char *reason)
{
	if (time >= loop->deadline)
		return;
	loop->deadline = time;
	loop->deadline_reason = reason;
}

static struct error *handle_signals(struct loop *loop)
{
	struct recording *recording = &loop->recorder->recording;
	for (struct received_signal signal;
	     (signal = signals_take(loop->recorder->signals)).number;) {
		bool reaches_command = signal.from_terminal && recording->config->target.command;
		if (signal_asks_to_stop(signal.number))
			end_by(loop, clock_now() + (reaches_command ? INTERRUPT_GRACE : 0),
			       "stopped by a signal");
		else if (signal.number == SIGUSR1)
			TRY(output_request_file(loop->recorder->output,
						order_trace_time(&recording->order, clock_now())));
	}
	launch_update(&recording->launch);
	return NULL;
}

/* Reads a round of records. *complete_until is the time up to which none is left unread. */
static struct error *read_records(struct recorder *recorder, uint64_t *complete_until)
{
	struct recording *recording = &recorder->recording;
	uint64_t now = *complete_until = clock_now();
	if (recording->watcher)
		TRY(watcher_catch_up(recording->watcher, now));
	TRY(scope_update(recording));
	TRY(sources_update(&recorder->sources));
	if (recorder->transport)
		TRY(transport_drain(recorder->transport, complete_until));
	recording->has_more_work |= *complete_until < now;
	return sources_report_losses(&recorder->sources);
}

/*
 * How long a BPF program may stall between stamping an event and publishing it, before it is late.
 * The wait is bounded by room too: a target must not be held up for the sake of it.
 */
static uint64_t order_delay(const struct recorder *recorder)
{
	if (!recorder->sources.use_bpf)
		return 0;
	if (!recorder->recording.is_pressed)
		return 250 * MILLISECOND;
	return recorder->sources.use_uprobes ? 10 * MILLISECOND : MILLISECOND;
}

static struct error *release_events(struct recording *recording, uint64_t until)
{
	TRY(processes_write_exits(&recording->processes, until));
	return order_release(&recording->order, until);
}

static struct error *keep_house(struct loop *loop, uint64_t written_until)
{
	struct recording *recording = &loop->recorder->recording;
	uint64_t now = clock_now();
	if (now < loop->next_housekeeping)
		return NULL;
	loop->next_housekeeping = now + HOUSEKEEPING_INTERVAL;

	struct output_totals totals = output_totals(loop->recorder->output);
	/* A command that is over at once gets no status. */
	if (order_trace_time(&recording->order, now) >= HOUSEKEEPING_INTERVAL)
		show_status("%s, %s events, %s, %s lost",
			    format_duration(order_trace_time(&recording->order, now)).text,
			    format_count(totals.events).text, format_size(totals.bytes).text,
			    format_count(recording->lost).text);
	TRY(pruning_update(&loop->pruning, &recording->processes, loop->recorder->output,
			   written_until));
	/* A late event still needs its process. */
	return processes_retire(&recording->processes, written_until - MIN(written_until, SECOND));
}

static struct error *run_round(struct loop *loop)
{
	struct recorder *recorder = loop->recorder;
	struct recording *recording = &recorder->recording;
	recording->has_more_work = recording->is_pressed = false;
	recording->longest_sleep = IDLE_INTERVAL;
	recording->complete_until = UINT64_MAX;
	TRY(handle_signals(loop));
	bool held = recording->launch.state == LAUNCH_HELD;

	uint64_t until;
	TRY(read_records(recorder, &until));
	loop->was_pressed |= recording->is_pressed;
	if (held)
		launch_resume(&recording->launch);
	until = MIN(until - MIN(until, order_delay(recorder)), recording->complete_until);
	TRY(processes_write_exits(&recording->processes, until));
	TRY(sources_release(&recorder->sources, until));
	TRY(release_events(recording, until));
	TRY(output_advance(recorder->output, order_trace_time(&recording->order, until)));
	TRY(keep_house(loop, until));

	if (output_is_full(recorder->output))
		end_by(loop, 0, OUTPUT_FULL_REASON);
	else if (recording->launch.state == LAUNCH_ENDED)
		end_by(loop, 0, "the command ended");
	else if (recording->config->target.pids.count && !recording->processes.running)
		end_by(loop, 0, "the traced processes ended");
	return NULL;
}

/* What the command's children do after it has ended is not in the trace. */
static struct error *note_survivors(struct recording *recording)
{
	if (recording->launch.state != LAUNCH_ENDED)
		return NULL;
	MAP_FOR_EACH(entry, &recording->processes.by_pid) {
		const struct process *process = entry->pointer;
		if (process_is_running(process) && process->pid != (uint32_t)recording->launch.pid)
			TRY(recording_warn(
				recording, SOURCE_ALL, process,
				"process %u outlived the command, and so the trace; record "
				"a daemon with -p",
				process->pid));
	}
	return NULL;
}

static struct error *finish(struct recorder *recorder, const char *reason)
{
	struct recording *recording = &recorder->recording;
	launch_release(&recording->launch);
	uint64_t stopped_at = clock_now();
	if (recording->watcher)
		TRY(watcher_catch_up(recording->watcher, stopped_at));
	TRY(note_survivors(recording));
	TRY(sources_stop(&recorder->sources, stopped_at));
	for (uint64_t until = 0, end = clock_now(); until < end;)
		TRY(read_records(recorder, &until));
	if (recording->core &&
	    (uint64_t)sysconf(_SC_NPROCESSORS_ONLN) > recording->header.cpu_count)
		TRY(recording_warn(
			recording, SOURCE_ALL, NULL,
			"a CPU came online during the recording, and events on it may be missing"));
	TRY(sources_finish(&recorder->sources));
	TRY(release_events(recording, UINT64_MAX));
	return output_finish(recorder->output, order_trace_time(&recording->order, stopped_at),
			     reason);
}

static void summarize(const struct loop *loop)
{
	const struct recorder *recorder = loop->recorder;
	const struct recording *recording = &recorder->recording;
	bool lacked_room = loop->was_pressed || recording->is_pressed ||
			   (recording->core && recording->core->totals->overflowed);
	if (recording->lost)
		say("warning: %s event%s lost%s", format_count(recording->lost).text,
		    recording->lost == 1 ? " was" : "s were",
		    lacked_room ? "; a larger --buffer-size may help" : "");
	if (recording->gaps)
		say("warning: events went unseen in %s gap%s; reel info lists them",
		    format_count(recording->gaps).text, plural(recording->gaps));
	unsigned sources = recording->config->sources;
	const char *report = sources & SOURCE_CPU ? "top" : "counters";
	say("%s; wrote %s; next: reel %s %s",
	    output_is_full(recorder->output) ? OUTPUT_FULL_REASON : loop->deadline_reason,
	    output_summary(recorder->output).text,
	    sources & (SOURCE_HEAP | SOURCE_KMEM) ? "leaks" : report,
	    output_pattern(recorder->output).text);
}

/* Waiting within a round would keep the probes in the target beyond the deadline. */
static void wait_for_output(const struct loop *loop)
{
	while (output_is_backed_up(loop->recorder->output) && clock_now() < loop->deadline &&
	       !signals_stop_is_pending())
		nanosleep(&(struct timespec){ .tv_nsec = MILLISECOND }, NULL);
}

struct error *recorder_run(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	const struct record_config *config = recording->config;
	struct loop loop = { .recorder = recorder, .deadline = UINT64_MAX };
	if (config->duration)
		end_by(&loop, clock_now() + config->duration, "the duration was reached");
	if (!config->target.command)
		say("recording%s", config->duration ? "" : "; Ctrl-C ends it");

	struct priority priority CLEANUP(priority_deinit);
	priority_init(&priority, recorder->sources.use_uprobes);
	for (;;) {
		wait_for_output(&loop);
		TRY(run_round(&loop));
		uint64_t now = clock_now();
		if (now >= loop.deadline)
			break;
		priority_rest(&priority, &recording->poller,
			      recording->has_more_work
				      ? 0
				      : MIN(recording->longest_sleep, loop.deadline - now));
	}
	TRY(finish(recorder, loop.deadline_reason));
	summarize(&loop);
	return NULL;
}
