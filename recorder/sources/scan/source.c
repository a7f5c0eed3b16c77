/* Decides when each process is scanned, and leads the scans through the rounds of the loop. */
#include <errno.h>
#include <sys/eventfd.h>

#include "common/units.h"
#include "recorder/sources/scan/exit_guard.h"
#include "recorder/sources/scan/outcomes.h"
#include "recorder/sources/source.h"
#include "recorder/system/clock.h"

/* Each job has a copy of its process. One that is ending waits, so more of those are taken on. */
static const size_t most_jobs[] = { [SCAN_AT_EXIT] = 8, [SCAN_WHILE_RUNNING] = 2 };

/* A service's exits are scanned for one part in so many of the time, with some saved up. */
enum { TIME_PER_EXIT_SCAN = 20 };
#define MOST_EXIT_CREDIT (2 * SECOND)

/* A command's processes wait for their turn for half of --max-pause, but only so many of them. */
#define PAUSE_PER_WAITING (30 * MILLISECOND)

/* One process image. */
struct watch {
	struct process *process; /* NULL once its scan would come too late */
	struct job *job; /* or NULL */
	enum scan_occasion began_as; /* the job's occasion at its start */
	uint64_t began_at; /* of its latest job, or 0 */
	uint64_t done_at; /* the same, of the latest that is over */
	uint64_t leaving_since; /* or 0 */
	struct exit_guard guard;
	bool has_outcome;
};

struct scanner {
	struct job_context context;
	struct targets *targets;
	struct tracer tracer;
	struct outcomes outcomes;
	bool all_on_uprobes;
	VECTOR(struct watch) watches;
	size_t job_counts[ARRAY_LENGTH(most_jobs)];
	size_t waiting_count; /* at their ends, so far in this round */
	uint64_t exit_scans_paid_until; /* the time by which the credit for them is back */
	uint64_t asked_at; /* each process that ran then is to be scanned, or 0 */
	bool is_ending;
};

static struct error *create(void *state, const struct source_context *context)
{
	const struct scan_setup *setup = context->config;
	struct scanner *scanner = state;
	struct processes *processes = &context->targets->processes;
	*scanner = (struct scanner){
		{ setup->config, processes, &scanner->tracer,
		  eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) },
		context->targets,
		.tracer.command = &context->targets->launch.pid,
		.outcomes.processes = processes,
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
	outcomes_deinit(&scanner->outcomes);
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

static struct error *add_watch(struct scanner *scanner, struct process *process,
			       struct watch *earlier)
{
	struct watch added = { process, .guard = { &scanner->tracer, .pid = process->pid } };
	/* An exec keeps its tracer, and the new program may be at its end by now. */
	if (earlier) {
		earlier->process = NULL;
		added.guard.tids = earlier->guard.tids;
		earlier->guard.tids = (tid_vector){ 0 };
	}
	return VECTOR_PUSH(&scanner->watches, added);
}

static struct error *end_watch(struct scanner *scanner, struct watch *watch)
{
	const struct process *process = watch ? TAKE(watch->process) : NULL;
	return process && !watch->has_outcome ? outcomes_add_omission(&scanner->outcomes, process)
					      : NULL;
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct scanner *scanner = state;
	struct process *process = change->process;
	switch (change->kind) {
	case PROCESS_STARTED:
		return add_watch(scanner, process, NULL);
	case PROCESS_EXECED:
		return add_watch(scanner, process, find_watch(scanner, process->earlier));
	case PROCESS_EXIT_DUE:
	case PROCESS_RETIRED:
		return end_watch(scanner, find_watch(scanner, process));
	default:
		return NULL;
	}
}

static bool is_leaving(const struct watch *watch)
{
	return (watch->guard.has_end || watch->process->leaving_frame) &&
	       !watch->process->may_leave;
}

static bool can_be_scanned(const struct watch *watch)
{
	return watch->process && process_is_running(watch->process) && !watch->process->may_leave;
}

/* The launcher hands the command over while it is held, so that even a short one is guarded. */
static struct error *update_guard(struct scanner *scanner, struct watch *watch, bool has_news)
{
	struct launch *launch = &scanner->targets->launch;
	if (watch->guard.tids.count)
		return has_news ? exit_guard_update(&watch->guard, can_be_scanned(watch)) : NULL;
	if (!can_be_scanned(watch) || scanner->is_ending ||
	    !(scanner->all_on_uprobes || watch->process->is_on_uprobes))
		return NULL;
	bool is_launchers = targets_will_hold(scanner->targets, watch->guard.pid);
	if (is_launchers && (launch->state != LAUNCH_HELD || launch_is_in_wrapper(launch)))
		return NULL;
	TRY(exit_guard_set_up(&watch->guard, is_launchers));
	if (is_launchers && watch->guard.tids.count)
		launch->state = LAUNCH_RELEASED;
	return NULL;
}

static bool is_asked_for(const struct scanner *scanner, const struct watch *watch)
{
	return can_be_scanned(watch) && watch->began_at < scanner->asked_at &&
	       watch->process->start_time <= scanner->asked_at;
}

/* A process that ran already is scanned at once, so that later scans show what has grown. */
static uint64_t next_by_interval(const struct scanner *scanner, const struct watch *watch)
{
	const struct process *process = watch->process;
	const struct image *image =
		catalog_image(scanner->context.processes->catalog, process->image);
	uint64_t interval = scanner->context.config->interval;
	if (!interval || scanner->is_ending || !can_be_scanned(watch))
		return UINT64_MAX;
	return !watch->began_at && image->origin == IMAGE_ATTACHED
		       ? 0
		       : (watch->began_at ?: process->start_time) + interval;
}

static struct error *start_job(struct scanner *scanner, struct watch *watch,
			       enum scan_occasion occasion)
{
	TRY(job_create(&scanner->context, watch->process, &watch->job));
	watch->began_as = occasion;
	watch->began_at = clock_now();
	watch->process->is_being_scanned = true;
	scanner->job_counts[occasion]++;
	return NULL;
}

static bool has_room(const struct scanner *scanner, enum scan_occasion occasion)
{
	return scanner->job_counts[occasion] < most_jobs[occasion];
}

static struct error *let_leave(struct watch *watch, struct round_wishes *wishes)
{
	watch->process->may_leave = wishes->has_more_work = true;
	return exit_guard_update(&watch->guard, false);
}

static bool is_service(const struct scanner *scanner)
{
	return scanner->targets->config->kind != TARGET_COMMAND;
}

/* Processes that queued up at their ends would fill a server's table of children. */
static struct error *serve_leaving(struct scanner *scanner, struct watch *watch,
				   struct round_wishes *wishes)
{
	uint64_t now = clock_now();
	bool has_credit =
		!is_service(scanner) ||
		scanner->exit_scans_paid_until < now + MOST_EXIT_CREDIT * TIME_PER_EXIT_SCAN;
	if (!watch->job && has_credit && has_room(scanner, SCAN_AT_EXIT))
		return start_job(scanner, watch, SCAN_AT_EXIT);
	watch->leaving_since = watch->leaving_since ?: now;
	uint64_t max_pause = scanner->context.config->max_pause;
	if (!is_service(scanner) && now - watch->leaving_since < max_pause / 2 &&
	    scanner->waiting_count++ <= max_pause / PAUSE_PER_WAITING)
		return NULL;
	if (!watch->job && !watch->has_outcome)
		TRY(outcomes_add_refusal(&scanner->outcomes, watch->process, SCAN_AT_EXIT,
					 is_service(scanner)
						 ? "processes end faster than they can be scanned "
						   "without slowing the service"
						 : "too many processes end at once; a higher "
						   "--max-pause lets them wait longer"));
	watch->has_outcome = true;
	return let_leave(watch, wishes);
}

static struct error *start_if_due(struct scanner *scanner, struct watch *watch,
				  struct round_wishes *wishes)
{
	uint64_t now = clock_now();
	uint64_t due = is_asked_for(scanner, watch) ? 0 : next_by_interval(scanner, watch);
	if (due > now)
		wishes->longest_sleep = MIN(wishes->longest_sleep, due - now);
	return due <= now && has_room(scanner, SCAN_WHILE_RUNNING)
		       ? start_job(scanner, watch, SCAN_WHILE_RUNNING)
		       : NULL;
}

static struct error *capture(struct watch *watch, struct round_wishes *wishes)
{
	bool is_at_exit = is_leaving(watch);
	job_capture(watch->job, watch->process, watch->guard.tids.count, is_at_exit);
	wishes->longest_sleep = MIN(wishes->longest_sleep, MILLISECOND);
	TRY(exit_guard_review(&watch->guard));
	return is_at_exit ? let_leave(watch, wishes) : exit_guard_update(&watch->guard, true);
}

static struct error *report_job(struct scanner *scanner, struct watch *watch,
				struct round_wishes *wishes)
{
	const struct job *job = watch->job;
	if (!job->failure) {
		watch->has_outcome |= job->state == JOB_DONE;
		return job->state == JOB_DONE
			       ? outcomes_add_scan(&scanner->outcomes, watch->process, job)
			       : NULL;
	}
	enum scan_occasion occasion = job->attempts ? job->heading.occasion : watch->began_as;
	if (occasion == SCAN_AT_EXIT && is_leaving(watch))
		TRY(let_leave(watch, wishes));
	/* An exec ends the other threads as an exit would, but its own never stops. */
	int number = error_number(job->failure);
	bool has_gone = number == ESRCH || (number == EAGAIN && watch->guard.has_end);
	/* One that runs another program by now needs no scan. */
	watch->has_outcome |= !has_gone || procfs_running_thread(watch->process->pid);
	if (has_gone)
		return NULL;
	return outcomes_add_refusal(&scanner->outcomes, watch->process, occasion,
				    error_message(job->failure));
}

static struct error *end_job(struct scanner *scanner, struct watch *watch,
			     struct round_wishes *wishes)
{
	struct process *process = watch->process;
	if (process) {
		TRY(report_job(scanner, watch, wishes));
		process->is_being_scanned = false;
		/* Its exit has waited for these records, and is not late for that. */
		process->end_time =
			MAX(process->end_time, scanner->targets->pipeline->order.released_time);
	}
	uint64_t now = clock_now();
	if (watch->began_as == SCAN_AT_EXIT)
		scanner->exit_scans_paid_until = MAX(scanner->exit_scans_paid_until, now) +
						 (now - watch->began_at) * TIME_PER_EXIT_SCAN;
	job_destroy(TAKE(watch->job));
	watch->done_at = watch->began_at;
	scanner->job_counts[watch->began_as]--;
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

static struct error *update_watch(struct scanner *scanner, struct watch *watch, bool has_news,
				  struct round_wishes *wishes)
{
	TRY(update_guard(scanner, watch, has_news));
	if (watch->job)
		TRY(update_job(scanner, watch, wishes));
	if (!watch->process || (watch->job && watch->job->state <= JOB_PREPARED))
		return NULL;
	if (is_leaving(watch))
		return serve_leaving(scanner, watch, wishes);
	return watch->job ? NULL : start_if_due(scanner, watch, wishes);
}

/* The process that has waited longest comes first, so that a short interval starves none. */
static int compare_turns(const void *left, const void *right)
{
	return COMPARE(((const struct watch *)left)->began_at,
		       ((const struct watch *)right)->began_at);
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct scanner *scanner = state;
	if (!scanner->targets->are_set_up)
		return NULL;
	eventfd_read(scanner->context.doorbell, &(eventfd_t){ 0 });
	tracer_update(&scanner->tracer);
	bool has_news = exit_guards_have_news();
	scanner->waiting_count = 0;
	if (scanner->context.config->interval)
		VECTOR_SORT(&scanner->watches, compare_turns);
	VECTOR_FOR_EACH(watch, &scanner->watches)
		TRY(update_watch(scanner, watch, has_news, wishes));
	size_t kept = 0;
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

/*
 * Processes that came later are not waited for, or a busy server's recording would never end. Nor
 * is the last analysis, since the blocks that come meanwhile would go unscanned.
 */
static bool is_awaited(const struct scanner *scanner, const struct watch *watch)
{
	if (!watch->process || watch->process->start_time > scanner->asked_at ||
	    watch->done_at >= scanner->asked_at)
		return false;
	return is_asked_for(scanner, watch) ||
	       (watch->job && !(scanner->is_ending && watch->job->state == JOB_ANALYSING));
}

static bool is_ready_to_save(void *state, uint64_t asked_at, bool is_ending)
{
	struct scanner *scanner = state;
	scanner->asked_at = asked_at;
	scanner->is_ending = is_ending;
	VECTOR_FOR_EACH(watch, &scanner->watches) {
		if (is_awaited(scanner, watch))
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
		while (watch->job && job_is_working(watch->job))
			job_update(watch->job, true);
		if (watch->job)
			TRY(end_job(scanner, watch, &NO_WISHES));
		/* No notice comes of the exits that are yet to be written. */
		if (watch->process && watch->process->exited)
			targets_learn_exit_status(scanner->targets, watch->process);
		TRY(end_watch(scanner, watch));
	}
	outcomes_sum_up(&scanner->outcomes);
	return NULL;
}

static void mark_rows(void *state, struct catalog_marks *marks)
{
	VECTOR_FOR_EACH(watch, &((struct scanner *)state)->watches) {
		if (watch->job)
			subject_mark_rows(&watch->job->subject, marks);
	}
}

const struct source_type scan_source = {
	.state_size = sizeof(struct scanner),
	.create = create,
	.destroy = destroy,
	.notice = notice,
	.update = update,
	.release = release,
	.mark_rows = mark_rows,
	.is_ready_to_save = is_ready_to_save,
	.stop = stop,
	.settle = settle,
};
