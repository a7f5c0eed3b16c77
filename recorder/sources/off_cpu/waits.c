#include "recorder/sources/off_cpu/waits.h"

#include <assert.h>
#include <string.h>

#include "common/units.h"
#include "recorder/stacks/kernel_stacks.h"

static_assert((int)OFF_CPU_SLEEPING == WAIT_SLEEPING &&
		      (int)OFF_CPU_UNINTERRUPTIBLE == WAIT_UNINTERRUPTIBLE &&
		      (int)OFF_CPU_STOPPED == WAIT_STOPPED &&
		      (int)OFF_CPU_RUNNABLE == WAIT_RUNNABLE,
	      "a state goes from the wire into the trace as it is");

struct waiting_thread {
	uint64_t departed_at;
	uint32_t user_stack; /* of that departure */
	uint64_t latest_ended; /* the start of that wait */
	struct event open; /* its announcement; the start is 0 if there is none */
	uint64_t seen_open_at;
};

struct error *waits_init(struct waits *waits, struct pipeline *pipeline)
{
	*waits = (struct waits){ pipeline, .stopped_at = UINT64_MAX };
	struct catalog *catalog = &pipeline->catalog;
	struct module module = { .kind = MODULE_KERNEL_MODULE };
	struct frame frame = { 0 };
	TRY(catalog_add_string(catalog, "[scheduler]", &module.path));
	TRY(catalog_add(catalog, TABLE_MODULES, &module, &frame.module));
	TRY(catalog_add_string(catalog, RUN_QUEUE_NAME, &frame.name));
	TRY(catalog_add(catalog, TABLE_FRAMES, &frame, &waits->run_queue));
	TRY(catalog_add_string(catalog, "[kernel stack unknown]", &frame.name));
	return catalog_add(catalog, TABLE_FRAMES, &frame, &waits->unknown_kernel_stack);
}

void waits_deinit(struct waits *waits)
{
	MAP_FOR_EACH(entry, &waits->threads)
		free(entry->pointer);
	map_deinit(&waits->threads);
	vector_deinit(&waits->reports);
}

void waits_mark_rows(const struct waits *waits, struct catalog_marks *marks)
{
	catalog_mark(marks, TABLE_FRAMES, waits->run_queue);
	catalog_mark(marks, TABLE_FRAMES, waits->unknown_kernel_stack);
	VECTOR_FOR_EACH(report, &waits->reports) {
		catalog_mark(marks, TABLE_THREADS, report->thread);
		catalog_mark(marks, TABLE_STACKS, report->user_stack);
		catalog_mark(marks, TABLE_STACKS, report->kernel_stack);
	}
	MAP_FOR_EACH(entry, &waits->threads) {
		const struct waiting_thread *thread = entry->pointer;
		catalog_mark(marks, TABLE_STACKS, thread->user_stack);
		catalog_mark_event(marks, &thread->open);
	}
}

struct error *waits_add(struct waits *waits, struct wait_report report)
{
	report.arrival = waits->arrivals++;
	return VECTOR_PUSH(&waits->reports, report);
}

/* An event has its own span, so nothing is lost if it has to be written at a later time. */
static struct error *add_event(struct waits *waits, struct event event)
{
	struct order *order = &waits->pipeline->order;
	event.time = MAX(wait_end(&event), order->released_time);
	return order_add(order, &event);
}

static struct error *end_wait(struct waits *waits, struct event event, uint64_t end)
{
	event.kind = EVENT_WAIT;
	event.wait.length = MIN(end, waits->stopped_at) - event.wait.from;
	event.wait_marks |= end > waits->stopped_at ? WAIT_GOES_ON : 0;
	return add_event(waits, event);
}

/* The thread has run, so the record of the end was lost. The wait counts as far as it was seen. */
static struct error *end_stale_wait(struct waits *waits, struct waiting_thread *thread)
{
	struct event open = thread->open;
	thread->open.wait.from = 0;
	return open.wait.from ? end_wait(waits, open, thread->seen_open_at) : NULL;
}

/* Makes the wait's announcement. */
static struct error *describe_wait(struct waits *waits, const struct waiting_thread *thread,
				   const struct wait_report *report, struct event *event)
{
	const struct wire_wait *wait = &report->wait;
	*event = (struct event){ .kind = EVENT_WAITING,
				 .wait_state = wait->state,
				 .wait_marks = wait->began_earlier ? WAIT_BEGAN_EARLIER : 0,
				 .thread = report->thread,
				 .wait.from = wait->since };
	if (wait->stack != DEPARTURE_STACK_NONE)
		event->stack =
			thread->departed_at == wait->departed_at ? thread->user_stack : STACK_CUT;
	struct catalog *catalog = &waits->pipeline->catalog;
	if (wait->state == OFF_CPU_RUNNABLE)
		return catalog_add_stack(catalog, event->stack, waits->run_queue, &event->stack);
	if (report->kernel_stack == STACK_CUT)
		return catalog_add_stack(catalog, event->stack, waits->unknown_kernel_stack,
					 &event->stack);
	return kernel_stack_put_on(catalog, report->kernel_stack, &event->stack);
}

static struct error *take_open(struct waits *waits, struct waiting_thread *thread,
			       const struct wait_report *report)
{
	/* The wait can end while the sweep looks at it. */
	if (report->wait.since <= thread->latest_ended)
		return NULL;
	TRY(end_stale_wait(waits, thread));
	TRY(describe_wait(waits, thread, report, &thread->open));
	thread->seen_open_at = report->time;
	return add_event(waits, thread->open);
}

static struct error *take_end(struct waits *waits, struct waiting_thread *thread,
			      const struct wait_report *report)
{
	struct event event = thread->open;
	thread->latest_ended = report->wait.since;
	if (event.wait.from == report->wait.since) {
		thread->open.wait.from = 0;
		return end_wait(waits, event, report->time);
	}
	TRY(end_stale_wait(waits, thread));
	TRY(describe_wait(waits, thread, report, &event));
	/* No sweep has come by, but a file may yet end within this wait. */
	if (!report->weight && report->time - report->wait.since >= SHORTEST_ANNOUNCED_WAIT)
		TRY(add_event(waits, event));
	event.wait.weight = report->weight;
	return end_wait(waits, event, report->time);
}

static struct error *take_report(struct waits *waits, const struct wait_report *report)
{
	struct map_entry *entry;
	TRY(map_insert(&waits->threads, report->task, &entry));
	if (!entry->pointer)
		TRY_MEMORY(entry->pointer = calloc(1, sizeof(struct waiting_thread)));
	struct waiting_thread *thread = entry->pointer;
	if (report->has_user_stack) {
		thread->departed_at = report->wait.departed_at;
		thread->user_stack = report->user_stack;
	}
	if (report->wait.since > waits->stopped_at)
		return NULL;
	if (report->kind == OFF_CPU_WAIT_OPEN)
		return take_open(waits, thread, report);
	if (report->kind == OFF_CPU_WAIT_ENDED)
		return take_end(waits, thread, report);

	TRY(end_stale_wait(waits, thread));
	if (report->kind == OFF_CPU_THREAD_ENDED) {
		free(thread);
		map_remove(&waits->threads, report->task);
	}
	return NULL;
}

static int compare_reports(const void *left_report, const void *right_report)
{
	const struct wait_report *left = left_report;
	const struct wait_report *right = right_report;
	return COMPARE(left->time, right->time) ?: COMPARE(left->arrival, right->arrival);
}

struct error *waits_settle(struct waits *waits, uint64_t time)
{
	VECTOR_SORT(&waits->reports, compare_reports);
	struct wait_report *reports = waits->reports.items;
	size_t done = 0;
	for (; done < waits->reports.count && reports[done].time <= time; done++)
		TRY(take_report(waits, &reports[done]));
	waits->reports.count -= done;
	if (done)
		memmove(reports, reports + done, waits->reports.count * sizeof(*reports));
	return NULL;
}

struct error *waits_end_open(struct waits *waits)
{
	MAP_FOR_EACH(entry, &waits->threads) {
		struct waiting_thread *thread = entry->pointer;
		if (thread->open.wait.from)
			TRY(end_wait(waits, thread->open, UINT64_MAX));
		thread->open.wait.from = 0;
	}
	return NULL;
}
