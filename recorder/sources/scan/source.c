/* Decides when each process is scanned, and leads the scans through the rounds of the loop. */
#include <errno.h>
#include <sys/eventfd.h>

#include "common/units.h"
#include "recorder/sources/scan/exit_guard.h"
#include "recorder/sources/scan/job.h"
#include "recorder/sources/source.h"
#include "recorder/system/clock.h"
#include "recorder/system/messages.h"

/* Each job has a copy of its process. One that is ending waits, so more of those are taken on. */
enum { MOST_JOBS = 2, MOST_JOBS_AT_EXITS = 8, MOST_WARNINGS = 20 };

/* A process that another tracer has is tried again this often. */
#define GUARD_INTERVAL (100 * MILLISECOND)

/* One process image. */
struct watch {
	struct process *process; /* NULL once its scan would come too late */
	struct job *job; /* or NULL */
	uint64_t scanned_at; /* when its latest job began, or 0 */
	struct exit_guard guard;
	uint64_t guard_due;
	bool guard_has_it; /* at its end */
	bool was_refused;
};

struct scanner {
	struct job_context context;
	struct targets *targets;
	struct tracer tracer;
	bool all_on_uprobes;
	VECTOR(struct watch) watches;
	size_t job_count;
	uint64_t asked_at; /* each process that ran then is to be scanned, or 0 */
	bool is_ending;
	unsigned warnings;
};

static struct error *create(void *state, const struct source_context *context)
{
	const struct scan_setup *setup = context->config;
	struct scanner *scanner = state;
	*scanner = (struct scanner){
		{ setup->config, &context->targets->processes, &scanner->tracer,
		  eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) },
		context->targets,
		.tracer.command = &context->targets->launch.pid,
		.all_on_uprobes = setup->all_on_uprobes,
	};
	if (scanner->context.doorbell < 0)
		return error_from_errno(errno, "cannot create an eventfd");
	struct pipeline *pipeline = context->pipeline;
	if (setup->config->is_census)
		TRY(catalog_add_string(&pipeline->catalog, "census",
				       &pipeline->header.heap_method));
	return poller_add(context->poller, scanner->context.doorbell);
}

static void destroy(void *state)
{
	struct scanner *scanner = state;
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		exit_guard_deinit(&watch->guard);
		job_destroy(watch->job);
	}
	vector_deinit(&scanner->watches);
	tracer_deinit(&scanner->tracer);
	close_if_open(&scanner->context.doorbell);
}

static struct watch *find_watch(const struct scanner *scanner, const struct process *process)
{
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		if (process && watch->process == process)
			return watch;
	}
	return NULL;
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct scanner *scanner = state;
	struct process *process = change->process;
	struct watch added = { process, .guard = { &scanner->tracer, process->pid } };
	if (change->kind == PROCESS_STARTED)
		return VECTOR_PUSH(&scanner->watches, added);
	if (change->kind != PROCESS_EXECED && change->kind != PROCESS_RETIRED)
		return NULL;
	struct watch *ended =
		find_watch(scanner, change->kind == PROCESS_EXECED ? process->earlier : process);
	if (ended)
		ended->process = NULL;
	if (change->kind == PROCESS_RETIRED)
		return NULL;
	/* An exec keeps its tracer, and the new program may be at its end by now. */
	if (ended) {
		added.guard = ended->guard;
		ended->guard.tids = (tid_vector){ 0 };
	}
	return VECTOR_PUSH(&scanner->watches, added);
}

static bool is_leaving(const struct watch *watch)
{
	return (watch->guard_has_it || watch->process->leaving_frame) && !watch->process->may_leave;
}

/* The launcher hands the command over while it is held, so that even a short one is guarded. */
static struct error *set_up_guard(struct scanner *scanner, struct watch *watch)
{
	struct launch *launch = &scanner->targets->launch;
	bool is_launchers = targets_will_hold(scanner->targets, watch->guard.pid);
	if (is_launchers && (launch->state != LAUNCH_HELD || launch_is_in_wrapper(launch)))
		return NULL;
	if (is_launchers)
		launch->state = LAUNCH_RELEASED;
	watch->guard_due = clock_now() + GUARD_INTERVAL;
	return exit_guard_set_up(&watch->guard, is_launchers);
}

static struct error *update_guard(struct scanner *scanner, struct watch *watch, bool has_news)
{
	const struct process *process = watch->process;
	bool is_wanted = process && process_is_running(process) && !process->may_leave &&
			 (scanner->all_on_uprobes || process->is_on_uprobes) && !scanner->is_ending;
	if (is_wanted && !watch->guard.tids.count && clock_now() >= watch->guard_due)
		return set_up_guard(scanner, watch);
	return has_news ? exit_guard_update(&watch->guard, process && !process->may_leave
								   ? &watch->guard_has_it
								   : NULL)
			: NULL;
}

static bool is_asked_for(const struct scanner *scanner, const struct watch *watch)
{
	const struct process *process = watch->process;
	return process && process_is_running(process) && !process->may_leave &&
	       watch->scanned_at < scanner->asked_at && process->start_time <= scanner->asked_at;
}

/* A process that ran already is scanned at once, so that later scans show what has grown. */
static uint64_t next_by_interval(const struct scanner *scanner, const struct watch *watch)
{
	const struct process *process = watch->process;
	uint64_t interval = scanner->context.config->interval;
	if (!interval || scanner->is_ending || !process_is_running(process) || process->may_leave)
		return UINT64_MAX;
	bool is_attached =
		catalog_image(scanner->context.processes->catalog, process->image)->origin ==
		IMAGE_ATTACHED;
	return !watch->scanned_at && is_attached
		       ? 0
		       : (watch->scanned_at ?: process->start_time) + interval;
}

static struct error *start_if_due(struct scanner *scanner, struct watch *watch,
				  struct round_wishes *wishes)
{
	uint64_t now = clock_now();
	uint64_t due = is_leaving(watch) || is_asked_for(scanner, watch)
			       ? 0
			       : next_by_interval(scanner, watch);
	if (due > now) {
		wishes->longest_sleep = MIN(wishes->longest_sleep, due - now);
		return NULL;
	}
	if (scanner->job_count >= (is_leaving(watch) ? MOST_JOBS_AT_EXITS : MOST_JOBS))
		return NULL;
	TRY(job_create(&scanner->context, watch->process, &watch->job));
	watch->scanned_at = now;
	watch->process->is_being_scanned = true;
	scanner->job_count++;
	return NULL;
}

static struct error *let_leave(struct watch *watch, struct round_wishes *wishes)
{
	watch->process->may_leave = wishes->has_more_work = true;
	return exit_guard_update(&watch->guard, NULL);
}

static struct error *capture(struct watch *watch, struct round_wishes *wishes)
{
	bool is_at_exit = is_leaving(watch);
	job_capture(watch->job, watch->process, watch->guard.tids.count, is_at_exit);
	wishes->longest_sleep = MIN(wishes->longest_sleep, MILLISECOND);
	TRY(exit_guard_review(&watch->guard));
	if (is_at_exit)
		return let_leave(watch, wishes);
	return exit_guard_update(&watch->guard, &watch->guard_has_it);
}

static struct error *write_refusal(struct scanner *scanner, struct watch *watch)
{
	struct pipeline *pipeline = scanner->targets->pipeline;
	const struct job *job = watch->job;
	const char *reason = error_message(job->failure);
	const char *name = catalog_string(
		&pipeline->catalog,
		catalog_thread(&pipeline->catalog, watch->process->main_thread)->name);
	if (!watch->was_refused && scanner->warnings++ < MOST_WARNINGS)
		say("warning: process %u (%s) is not scanned: %s", watch->process->pid, name,
		    reason);
	watch->was_refused = true;
	return records_write_refusal(pipeline, watch->process, job->heading.occasion, reason);
}

static struct error *write_scan(struct scanner *scanner, const struct watch *watch)
{
	const struct job *job = watch->job;
	const struct error *failure = job->analysis.blocks.walk_failure;
	const char *runtime = job->subject.modules.hiding_runtime;
	if (failure && job->analysis.blocks.is_partial && error_number(failure) != ENOENT &&
	    scanner->warnings++ < MOST_WARNINGS)
		say("warning: only the recorded blocks of process %u are scanned: %s",
		    watch->process->pid, error_message(failure));
	if (runtime && scanner->warnings++ < MOST_WARNINGS)
		say("warning: process %u runs %s, which hides pointers from a scan: blocks that it "
		    "holds "
		    "may be called lost, and its own heap is not looked into",
		    watch->process->pid, runtime);
	scanner->targets->pipeline->scans++;
	return records_write_scan(scanner->context.processes, watch->process, job->heading,
				  &job->subject, &job->analysis);
}

static struct error *end_job(struct scanner *scanner, struct watch *watch,
			     struct round_wishes *wishes)
{
	struct process *process = watch->process;
	const struct job *job = watch->job;
	if (process && job->state == JOB_DONE && !job->failure) {
		TRY(write_scan(scanner, watch));
	} else if (process && job->failure) {
		if (is_leaving(watch) && !job->attempts)
			watch->job->heading.occasion = SCAN_AT_EXIT;
		/* An exec ends the other threads as an exit would, but its own never stops. */
		int number = error_number(job->failure);
		if (number != ESRCH && !(number == EAGAIN && watch->guard_has_it))
			TRY(write_refusal(scanner, watch));
		if (is_leaving(watch) && job->heading.occasion == SCAN_AT_EXIT)
			TRY(let_leave(watch, wishes));
	}
	if (process) {
		process->is_being_scanned = false;
		/* Its exit has waited for these records, and is not late for that. */
		process->end_time =
			MAX(process->end_time, scanner->targets->pipeline->order.released_time);
	}
	job_destroy(TAKE(watch->job));
	scanner->job_count--;
	wishes->has_more_work = true;
	return NULL;
}

static struct error *update_job(struct scanner *scanner, struct watch *watch,
				struct round_wishes *wishes)
{
	struct job *job = watch->job;
	job_update(job, false);
	if (!watch->process)
		return job_is_working(job) ? NULL : end_job(scanner, watch, wishes);
	if (job->state == JOB_PREPARED)
		TRY(capture(watch, wishes));
	if (job->state == JOB_AWAITS_EVENTS) {
		wishes->complete_until = MIN(wishes->complete_until, job->heading.moment);
		wishes->longest_sleep = MIN(wishes->longest_sleep, MILLISECOND);
		wishes->is_pressed = true;
	}
	return job->state == JOB_DONE ? end_job(scanner, watch, wishes) : NULL;
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct scanner *scanner = state;
	if (!scanner->targets->are_set_up)
		return NULL;
	eventfd_read(scanner->context.doorbell, &(eventfd_t){ 0 });
	tracer_update(&scanner->tracer);
	bool has_news = exit_guards_have_news();
	size_t kept = 0;
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		TRY(update_guard(scanner, watch, has_news));
		if (watch->job)
			TRY(update_job(scanner, watch, wishes));
		else if (watch->process)
			TRY(start_if_due(scanner, watch, wishes));
	}
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		if (watch->process || watch->job)
			scanner->watches.items[kept++] = *watch;
		else
			exit_guard_deinit(&watch->guard);
	}
	scanner->watches.count = kept;
	return NULL;
}

/* The sources before this one have given the order their events up to that time. */
static struct error *release(void *state, uint64_t until)
{
	struct scanner *scanner = state;
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		if (!watch->job || !watch->process || watch->job->state != JOB_AWAITS_EVENTS ||
		    watch->job->heading.moment > until)
			continue;
		TRY(order_release(&scanner->targets->pipeline->order, until));
		job_analyse(watch->job, watch->process);
	}
	return NULL;
}

static bool is_ready_to_save(void *state, uint64_t asked_at, bool is_ending)
{
	struct scanner *scanner = state;
	scanner->asked_at = asked_at;
	scanner->is_ending = is_ending;
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		/* Blocks that come after the last scan go unscanned, so its analysis is not
		 * awaited. */
		bool is_busy = watch->job && watch->process &&
			       !(is_ending && watch->job->state == JOB_ANALYSING);
		if (is_busy || is_asked_for(scanner, watch))
			return false;
	}
	return true;
}

static struct error *stop(void *state, uint64_t time UNUSED)
{
	struct scanner *scanner = state;
	VECTOR_FOR_EACH(watch, &scanner->watches)
		exit_guard_deinit(&watch->guard);
	tracer_deinit(&scanner->tracer);
	return NULL;
}

static struct error *settle(void *state)
{
	struct scanner *scanner = state;
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		if (!watch->job)
			continue;
		while (job_is_working(watch->job))
			job_update(watch->job, true);
		TRY(end_job(scanner, watch, &NO_WISHES));
	}
	return NULL;
}

const struct source_type scan_source = {
	.state_size = sizeof(struct scanner),
	.create = create,
	.destroy = destroy,
	.notice = notice,
	.update = update,
	.release = release,
	.is_ready_to_save = is_ready_to_save,
	.stop = stop,
	.settle = settle,
};
