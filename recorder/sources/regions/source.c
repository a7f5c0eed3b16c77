/*
 * Readings of what each traced process's resident memory is made of.
 *
 * The kernel walks the page tables for one, which takes milliseconds for each GiB. So a thread of
 * its own reads a batch of processes while the loop goes on, and a budget spaces the batches out.
 */
#include <pthread.h>

#include "common/noticeable.h"
#include "recorder/sources/regions/smaps.h"
#include "recorder/sources/source.h"
#include "recorder/system/pace.h"

/* A process is not read again sooner than this, nor while it is younger. */
#define SHORTEST_INTERVAL (100 * MILLISECOND)
/* Frees change the parts without changing the RSS, and a trace may lose its start. */
#define LONGEST_INTERVAL (2 * SECOND)
/* The others' shares are left alone for this long after an exit, which may begin a shutdown. */
#define EXIT_DELAY SECOND
/* The CPU time that can be saved up. A crowd gets more, so that each member is soon read once. */
#define BASIC_CREDIT (200 * MILLISECOND)
#define CREDIT_PER_PROCESS (2 * MILLISECOND)
/* A live service would feel all of that being spent in the first seconds after an attach. */
#define ATTACH_CREDIT (10 * MILLISECOND)
/* A reading is stamped when its batch is collected, so a batch must be short. */
#define LONGEST_BATCH (10 * MILLISECOND)
#define LONGEST_LAST_BATCH (2 * SECOND)

enum {
	TIME_PER_COST = 200,
	/*
	 * Even with credit to spare, a process rests this many times as long as its reading took.
	 */
	INTERVAL_PER_COST = 20,
	MOST_CREDITED_PROCESSES = 500,
};

/* What is known of a process's latest reading. */
struct history {
	uint64_t time;
	uint64_t cost;
	uint64_t resident;
	uint64_t interval; /* after which it is read again even if nothing seems to have changed */
	uint64_t proportional;
	bool shares; /* a noticeable part of its memory with other processes */
};

struct job {
	uint32_t pid;
	uint32_t image;
	uint32_t tid;
	double urgency;
	uint64_t resident;
	/* The thread fills these in: */
	bool is_done;
	uint64_t cost;
	region_records records;
};

/* The thread owns this from its start until it is joined. */
struct batch {
	VECTOR(struct job) jobs;
	uint64_t deadline;
	struct error *error;
};

struct regions {
	struct targets *targets;
	struct map histories; /* by image */
	struct batch batch;
	pthread_t thread;
	bool is_reading;
	int64_t credit; /* CPU time */
	uint64_t credited_at;
	size_t most_running;
	uint64_t next_look;
	uint64_t shares_changed_at; /* earlier readings have proportions that no longer hold */
	uint64_t stopped_at;
};

static struct error *create(void *state, const struct source_context *context)
{
	bool is_command = context->targets->config->kind == TARGET_COMMAND;
	*(struct regions *)state =
		(struct regions){ .targets = context->targets,
				  .credit = is_command ? BASIC_CREDIT : ATTACH_CREDIT,
				  .credited_at = clock_now() };
	return NULL;
}

static void clear_jobs(struct batch *batch)
{
	VECTOR_FOR_EACH(job, &batch->jobs)
		vector_deinit(&job->records);
	batch->jobs.count = 0;
}

static void wait_for_batch(struct regions *regions)
{
	if (regions->is_reading)
		pthread_join(regions->thread, NULL);
	regions->is_reading = false;
}

static void destroy(void *state)
{
	struct regions *regions = state;
	wait_for_batch(regions);
	clear_jobs(&regions->batch);
	vector_deinit(&regions->batch.jobs);
	error_destroy(regions->batch.error);
	MAP_FOR_EACH(entry, &regions->histories)
		free(entry->pointer);
	map_deinit(&regions->histories);
}

static struct error *notice(void *state, const struct process_change *change)
{
	struct regions *regions = state;
	struct history *history = map_get_pointer(&regions->histories, change->process->image);
	if (history && history->shares && change->kind == PROCESS_EXITED)
		regions->shares_changed_at = change->time + EXIT_DELAY;
	if (history && change->kind == PROCESS_RETIRED) {
		free(history);
		map_remove(&regions->histories, change->process->image);
	}
	return NULL;
}

static void *read_batch(void *context)
{
	struct batch *batch = context;
	VECTOR_FOR_EACH(job, &batch->jobs) {
		struct pace begun = pace_begin();
		batch->error = smaps_read(job->tid, &job->records);
		job->cost = pace_cost(begun);
		job->is_done = true;
		if (batch->error || clock_now() >= batch->deadline)
			break;
	}
	return NULL;
}

/* Files are left out, since any process on the machine may share those. */
static void measure_shares(const region_records *records, struct history *history)
{
	uint64_t resident = 0;
	history->proportional = 0;
	VECTOR_FOR_EACH(record, records) {
		if (record->region_kind == REGION_FILE || record->region_kind == REGION_END)
			continue;
		resident += record->region.resident_kib * KIB;
		history->proportional += record->region.proportional_kib * KIB;
	}
	history->shares = differs_noticeably(resident, history->proportional);
}

static struct error *note_reading(struct regions *regions, const struct process *process,
				  const struct job *job, uint64_t time)
{
	struct map_entry *entry;
	TRY(map_insert(&regions->histories, process->image, &entry));
	struct history *history = entry->pointer;
	if (!history)
		TRY_ALLOCATE(history, 1);
	entry->pointer = history;
	bool is_steady = history->time && !differs_noticeably(job->resident, history->resident);
	history->interval =
		MIN(2 * (is_steady ? history->interval : SHORTEST_INTERVAL), LONGEST_INTERVAL);
	history->time = time;
	history->cost = job->cost;
	history->resident = job->resident;
	measure_shares(&job->records, history);
	if (history->shares)
		regions->shares_changed_at = MAX(regions->shares_changed_at, process->start_time);
	return NULL;
}

static struct error *write_batch(struct regions *regions, uint64_t time)
{
	struct targets *targets = regions->targets;
	TRY(TAKE(regions->batch.error));
	VECTOR_FOR_EACH(job, &regions->batch.jobs) {
		regions->credit -= (int64_t)job->cost;
		const struct process *process =
			processes_find_running(&targets->processes, job->pid);
		if (!job->is_done)
			regions->next_look = 0;
		if (!job->is_done || !process || process->image != job->image)
			continue;
		TRY(note_reading(regions, process, job, time));
		VECTOR_FOR_EACH(record, &job->records) {
			record->time = time;
			record->thread = process->main_thread;
			TRY(order_add(&targets->pipeline->order, record));
		}
	}
	clear_jobs(&regions->batch);
	return NULL;
}

static bool is_due(const struct regions *regions, const struct process *process,
		   const struct history *history, uint64_t now)
{
	/* All that is said of an attached process is measured from its first reading. */
	if (!history &&
	    catalog_image(regions->targets->processes.catalog, process->image)->origin ==
		    IMAGE_ATTACHED)
		return true;
	if (regions->credit <= 0)
		return false;
	if (!history)
		return now >= process->start_time + SHORTEST_INTERVAL;
	if (now < history->time + MAX(SHORTEST_INTERVAL, INTERVAL_PER_COST * history->cost))
		return false;
	return now >= history->time + history->interval ||
	       differs_noticeably(process->resident, history->resident) ||
	       (history->time < regions->shares_changed_at && regions->shares_changed_at <= now);
}

/*
 * Reports count a command's processes as they were before they began to end. The last of them would
 * now claim, in full, the pages in which the others still have a share.
 */
static bool is_shutting_down(const struct regions *regions, const struct history *history,
			     uint64_t now)
{
	return regions->targets->launch.state == LAUNCH_ENDED && history && history->shares &&
	       now < regions->shares_changed_at;
}

/*
 * An old reading misleads by as much as it claims: a parent's from before its forks claims all that
 * the workers now share. A process without a reading is taken to claim its whole RSS.
 */
static double urgency_of(const struct process *process, const struct history *history, uint64_t now)
{
	uint64_t since = history ? history->time : process->start_time;
	uint64_t claim = history ? history->proportional : process->resident;
	return (double)(now - MIN(now, since)) * (double)(claim + MIB);
}

static int compare_jobs(const void *left_job, const void *right_job)
{
	const struct job *left = left_job;
	const struct job *right = right_job;
	return COMPARE(right->urgency, left->urgency) ?: COMPARE(left->pid, right->pid);
}

/* The most urgent come first, in case the batch runs out of time. */
static struct error *plan_batch(struct regions *regions, uint64_t now, bool takes_all)
{
	MAP_FOR_EACH(entry, &regions->targets->processes.by_pid) {
		const struct process *process = entry->pointer;
		const struct history *history =
			map_get_pointer(&regions->histories, process->image);
		if (!process_is_running(process) || process->start_time > now ||
		    is_shutting_down(regions, history, now) ||
		    !(takes_all || is_due(regions, process, history, now)))
			continue;
		struct job job = { process->pid, process->image, process_any_thread(process),
				   urgency_of(process, history, now),
				   .resident = process->resident };
		TRY(VECTOR_PUSH(&regions->batch.jobs, job));
	}
	VECTOR_SORT(&regions->batch.jobs, compare_jobs);
	return NULL;
}

static void add_credit(struct regions *regions, uint64_t now)
{
	size_t running = MIN(regions->targets->processes.running, MOST_CREDITED_PROCESSES);
	running = MAX(running, regions->most_running);
	regions->credit += (int64_t)((now - regions->credited_at) / TIME_PER_COST +
				     (running - regions->most_running) * CREDIT_PER_PROCESS);
	regions->credit =
		MIN(regions->credit, (int64_t)(BASIC_CREDIT + running * CREDIT_PER_PROCESS));
	regions->credited_at = now;
	regions->most_running = running;
}

static struct error *start_batch(struct regions *regions, uint64_t now)
{
	add_credit(regions, now);
	regions->next_look = now + SHORTEST_INTERVAL / 4;
	TRY(plan_batch(regions, now, false));
	regions->batch.deadline = now + LONGEST_BATCH;
	/* If no thread is to be had, the same processes are due at the next look. */
	regions->is_reading =
		regions->batch.jobs.count &&
		pthread_create(&regions->thread, NULL, read_batch, &regions->batch) == 0;
	if (!regions->is_reading)
		clear_jobs(&regions->batch);
	return NULL;
}

static struct error *update(void *state, struct round_wishes *wishes)
{
	struct regions *regions = state;
	uint64_t now = clock_now();
	if (regions->is_reading && pthread_tryjoin_np(regions->thread, NULL) == 0) {
		regions->is_reading = false;
		/* A reading must not be written after its process's exit. */
		TRY(watcher_catch_up(regions->targets->watcher, now));
		TRY(write_batch(regions, now));
	}
	if (!regions->is_reading && now >= regions->next_look)
		TRY(start_batch(regions, now));
	if (regions->is_reading)
		wishes->longest_sleep = MIN(wishes->longest_sleep, 2 * MILLISECOND);
	return NULL;
}

static struct error *stop(void *state, uint64_t time)
{
	((struct regions *)state)->stopped_at = time;
	return NULL;
}

/* No source produces events any more, so the last readings may hold up the loop. */
static struct error *settle(void *state)
{
	struct regions *regions = state;
	wait_for_batch(regions);
	TRY(write_batch(regions, regions->stopped_at));
	TRY(plan_batch(regions, regions->stopped_at, true));
	regions->batch.deadline = clock_now() + LONGEST_LAST_BATCH;
	read_batch(&regions->batch);
	return write_batch(regions, regions->stopped_at);
}

const struct source_type regions_source = {
	.state_size = sizeof(struct regions),
	.create = create,
	.destroy = destroy,
	.notice = notice,
	.update = update,
	.stop = stop,
	.settle = settle,
};
