#include "recorder/sources/counters/timer.h"

#include <errno.h>
#include <fcntl.h>

#include "recorder/kernel/perf_event.h"
#include "recorder/system/pace.h"

/* Opens one event for each counter. A thread that has exited gets descriptors of -1. */
static struct error *open_row(void *context, struct event_place place)
{
	struct counter_timer *timer = context;
	int target = timer->cgroup < 0 ? place.tid : timer->cgroup;
	unsigned long flags = timer->cgroup < 0 ? 0 : PERF_FLAG_PID_CGROUP;
	timer->online_cpus += place.cpu >= 0;
	for (unsigned index = 0; index < timer->set->count; index++) {
		const struct counter *counter = &timer->set->counters[index];
		struct perf_event_attr attributes = counter->attributes;
		attributes.inherit = place.cpu < 0;
		attributes.disabled = attributes.enable_on_exec = place.from_exec;
		int event AUTO_CLOSE = perf_event_open(&attributes, target, place.cpu, flags);
		if (event < 0 && errno == ENOENT && flags & PERF_FLAG_PID_CGROUP)
			return error_create("cannot count for this cgroup, which lacks the "
					    "perf_event controller: enable any controller in the "
					    "root's cgroup.subtree_control, or use -p");
		if (event < 0 && errno != ESRCH)
			return counter_refused(counter->name);
		TRY(VECTOR_PUSH(&timer->events, take_descriptor(&event)));
	}
	return NULL;
}

struct error *counter_timer_init(struct counter_timer *timer, struct targets *targets,
				 const struct counter_set *set)
{
	const char *path = targets->config->cgroup;
	int cgroup AUTO_CLOSE = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (path && cgroup < 0)
		return error_from_errno(errno, "cannot open %s", path);
	*timer = (struct counter_timer){ targets->pipeline, set, .cgroup = cgroup };
	struct event_opener opener = { open_row, timer, &timer->events, SOURCE_COUNTERS,
				       "threads that started just as the recording did may be "
				       "missing from the target's totals" };
	return target_events_open(targets, opener);
}

static struct error *check_cpus(struct counter_timer *timer)
{
	cpu_vector cpus CLEANUP(vector_deinit) = { 0 };
	TRY(list_online_cpus(&cpus));
	bool more = cpus.count > timer->online_cpus;
	timer->online_cpus = cpus.count;
	return more ? pipeline_warn(timer->pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
				    "a CPU came online, and is missing from the target's totals")
		    : NULL;
}

struct error *counter_timer_read(struct counter_timer *timer, uint64_t time)
{
	struct wire_reading totals[WIRE_MAX_COUNTERS] = { 0 };
	unsigned absent = 0;
	for (size_t index = 0; index < timer->events.count; index++) {
		unsigned counter = index % timer->set->count;
		int event = timer->events.items[index];
		struct wire_reading reading = { 0 };
		if (event >= 0 && read(event, &reading, sizeof(reading)) != sizeof(reading))
			absent |= 1U << counter;
		totals[counter].value += reading.value;
		totals[counter].enabled += reading.enabled;
		totals[counter].running += reading.running;
	}
	if (timer->online_cpus)
		TRY(check_cpus(timer));
	struct event event = { .time = time, .counters.phase = COUNTERS_TIMER };
	return counter_set_add_snapshot(timer->set, &timer->pipeline->order, event, totals, absent);
}

struct error *counter_timer_update(struct counter_timer *timer)
{
	uint64_t now = clock_now();
	if (now < timer->next_time)
		return NULL;
	struct pace pace = pace_begin();
	TRY(counter_timer_read(timer, now));
	timer->next_time = pace_next_time(pace);
	return NULL;
}
