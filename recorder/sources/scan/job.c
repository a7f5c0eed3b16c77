#include "recorder/sources/scan/job.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "recorder/sources/scan/recorded.h"

/* A thread may be in the allocator at each stop. The last attempt takes the process as it is. */
enum { MOST_ATTEMPTS = 6 };

static bool may_try_again(const struct job *job)
{
	return job->heading.occasion == SCAN_WHILE_RUNNING && job->attempts < MOST_ATTEMPTS;
}

static struct error *refuse_census(const struct job *job)
{
	const struct scanned_blocks *blocks = &job->analysis.blocks;
	const char *allocator = job->subject.modules.other_allocator;
	if (blocks->walk_failure && error_number(blocks->walk_failure) != ENOENT)
		return error_create("%s", error_message(blocks->walk_failure));
	if (job->subject.modules.hiding_runtime)
		return error_create("it runs %s, whose own heap a census cannot walk",
				    job->subject.modules.hiding_runtime);
	return error_create("a census can walk only glibc's heap, and %s%s: record it from its "
			    "start with --scan",
			    allocator ? "its allocator is that of " : "it has none",
			    allocator ? basename(allocator) : "");
}

/* The children of a block that is being moved would look lost. */
static bool lacks_block(const struct job *job)
{
	const struct subject *subject = &job->subject;
	return subject->is_complete && subject->is_in_realloc &&
	       (!job->analysis.blocks.is_walked || subject->is_in_allocator);
}

static struct error *walk(struct job *job)
{
	struct scanned_blocks *blocks = &job->analysis.blocks;
	TRY(scanned_blocks_walk(blocks, &job->subject));
	bool is_inconsistent = blocks->walk_failure && error_number(blocks->walk_failure) == EAGAIN;
	return may_try_again(job) && (is_inconsistent || lacks_block(job))
		       ? error_of_kind(EAGAIN, "it was stopped at a bad moment")
		       : NULL;
}

static struct error *analyse(struct job *job)
{
	const struct subject *subject = &job->subject;
	const struct scanned_blocks *blocks = &job->analysis.blocks;
	TRY(scan_analysis_run(&job->analysis, &job->subject));
	if (job->context->config->is_census && !blocks->is_walked &&
	    (blocks->is_partial || !subject->modules.malloc_data.count))
		return refuse_census(job);
	bool is_disturbed = subject->is_complete ? lacks_block(job)
						 : blocks->is_walked && subject->is_in_allocator;
	job->heading.flags |= (blocks->is_walked ? SCAN_WALKED : 0) |
			      (blocks->is_partial ? SCAN_PARTIAL : 0) |
			      (subject->unreadable_bytes ? SCAN_UNREADABLE : 0) |
			      (is_disturbed ? SCAN_DISTURBED : 0) |
			      (subject->modules.hiding_runtime ? SCAN_HIDDEN_POINTERS : 0);
	return NULL;
}

static void *work(void *context)
{
	struct job *job = context;
	if (job->state == JOB_PREPARING)
		job->failure =
			capture_prepare(&job->subject, job->tid, job->context->config->max_pause);
	else
		job->failure = job->state == JOB_WALKING ? walk(job) : analyse(job);
	__atomic_store_n(&job->thread_is_done, true, __ATOMIC_RELEASE);
	eventfd_write(job->context->doorbell, 1);
	return NULL;
}

static void start_work(struct job *job, enum job_state state)
{
	job->state = state;
	job->thread_is_done = false;
	job->has_thread = pthread_create(&job->thread, NULL, work, job) == 0;
	if (!job->has_thread)
		work(job);
}

struct error *job_create(const struct job_context *context, const struct process *process,
			 struct job **job)
{
	TRY_ALLOCATE(*job, 1);
	(*job)->context = context;
	(*job)->tid = procfs_running_thread(process->pid);
	(*job)->subject.pid = process->pid;
	VECTOR_FOR_EACH(region, &process->space.regions) {
		if (catalog_module(context->processes->catalog, region->module)->kind ==
			    MODULE_VDSO &&
		    region_is_current(region))
			(*job)->subject.vdso = region->start;
	}
	start_work(*job, JOB_PREPARING);
	return NULL;
}

static void join_thread(struct job *job)
{
	if (job->has_thread)
		pthread_join(job->thread, NULL);
	job->has_thread = false;
}

void job_destroy(struct job *job)
{
	if (!job)
		return;
	join_thread(job);
	scan_analysis_deinit(&job->analysis);
	subject_deinit(&job->subject);
	error_destroy(job->failure);
	free(job);
}

/* After a failure that another attempt may not have, the job is prepared again. */
static void give_up_or_repeat(struct job *job)
{
	job->state = JOB_DONE;
	if (error_number(job->failure) != EAGAIN || !may_try_again(job))
		return;
	error_destroy(TAKE(job->failure));
	scan_analysis_deinit(&job->analysis);
	job->state = JOB_PREPARED;
}

void job_update(struct job *job, bool waits)
{
	if (!job_is_working(job) ||
	    (!waits && !__atomic_load_n(&job->thread_is_done, __ATOMIC_ACQUIRE)))
		return;
	join_thread(job);
	if (!job->failure && job->state == JOB_PREPARING)
		job->failure =
			scan_modules_read(&job->subject.modules, &job->context->processes->binaries,
					  job->tid, &job->subject.smaps);
	if (job->failure)
		give_up_or_repeat(job);
	else if (job->state == JOB_WALKING)
		start_work(job, JOB_ANALYSING);
	else
		job->state = job->state == JOB_PREPARING ? JOB_PREPARED : JOB_DONE;
}

void job_capture(struct job *job, const struct process *process, bool is_seized, bool is_at_exit)
{
	job->attempts++;
	job->heading.occasion = is_at_exit ? SCAN_AT_EXIT : SCAN_WHILE_RUNNING;
	struct capture capture = { job->context->tracer, job->context->config->max_pause, is_seized,
				   process->leaving_frame, .may_give_way = may_try_again(job) };
	job->failure = capture_take(&capture, &job->subject);
	job->heading.moment = capture.moment;
	job->heading.pause = capture.pause;
	job->state = JOB_AWAITS_EVENTS;
	if (job->failure)
		give_up_or_repeat(job);
}

void job_analyse(struct job *job, const struct process *process)
{
	const struct pipeline *pipeline = job->context->processes->pipeline;
	bool has_loss = false;
	job->failure = recorded_list(&job->subject, pipeline->live, process->image,
				     pipeline->lacks_heap_calls, &has_loss);
	bool inherits = catalog_image(&pipeline->catalog, process->image)->origin == IMAGE_FORK &&
			!pipeline->header.sample_interval;
	job->heading.flags = (has_loss ? SCAN_AFTER_LOSS : 0) | (inherits ? SCAN_INHERITED : 0);
	if (job->failure)
		job->state = JOB_DONE;
	else
		start_work(job, JOB_WALKING);
}
