#include "recorder/sources/counters/counter_set.h"

#include <errno.h>
#include <sched.h>
#include <string.h>

#include "recorder/kernel/perf_event.h"
#include "recorder/kernel/perf_names.h"
#include "recorder/system/messages.h"

static const char wall_time[] = "wall-time";
static const char default_list[] =
	"task-clock,page-faults,context-switches,cpu-migrations,cycles,instructions";

struct chooser {
	struct counter_set *set;
	struct catalog *catalog;
	bool for_cpus;
	/* The user has named the counters, and so is told of those that are missing. */
	bool by_name;
	struct map seen; /* names, as string ids */
	struct buffer available;
	struct buffer unavailable;
};

static void chooser_deinit(struct chooser *chooser)
{
	map_deinit(&chooser->seen);
	buffer_deinit(&chooser->available);
	buffer_deinit(&chooser->unavailable);
}

struct error *counter_refused(const char *name)
{
	if (errno == EACCES || errno == EPERM)
		return error_create("cannot count %s: run as root, or grant CAP_PERFMON", name);
	return error_from_errno(errno, "cannot count %s", name);
}

/* A counter of a whole package, such as its energy, cannot be had for a thread. */
static struct error *try_counter(struct counter *counter, bool for_cpus, bool *available)
{
	int event AUTO_CLOSE = perf_event_open(&counter->attributes, for_cpus ? -1 : 0,
					       for_cpus ? sched_getcpu() : -1, 0);
	*available = event >= 0;
	return *available || errno == ENOENT || errno == ENODEV || errno == EOPNOTSUPP ||
			       errno == EINVAL
		       ? NULL
		       : counter_refused(counter->name);
}

static struct error *add_counter(struct chooser *chooser, const char *name)
{
	uint32_t id;
	TRY(catalog_add_string(chooser->catalog, name, &id));
	if (strcmp(name, wall_time) == 0 || map_find(&chooser->seen, id))
		return NULL;
	TRY(map_set(&chooser->seen, id, 0));

	struct counter counter = { .name = catalog_string(chooser->catalog, id) };
	struct error *error = event_name_parse(name, &counter.attributes);
	if (error)
		return error_wrap(error, "--counters");
	counter.attributes.precise_ip = 0; /* precision applies only to sampling */
	counter.attributes.read_format =
		PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	bool available = false;
	TRY(try_counter(&counter, chooser->for_cpus, &available));
	if (!available) {
		if (chooser->by_name)
			say("warning: this machine cannot count %s, which is left out", name);
		buffer_printf(&chooser->unavailable, "%s%s", chooser->unavailable.size ? "\n" : "",
			      name);
		return NULL;
	}
	if (chooser->set->count == WIRE_MAX_COUNTERS)
		return error_create("--counters: at most %d can be read in one recording",
				    WIRE_MAX_COUNTERS);
	chooser->set->counters[chooser->set->count++] = counter;
	buffer_printf(&chooser->available, "\n%s", name);
	return NULL;
}

static struct error *add_list(struct chooser *chooser, const char *list)
{
	do {
		list += strspn(list, " ");
		size_t length = event_name_length(list);
		char *name AUTO_FREE = strndup(list, length);
		TRY(name ? add_counter(chooser, name) : error_no_memory());
		list += length;
	} while (*list++);
	return NULL;
}

struct error *counter_set_init(struct counter_set *set, const struct counters_config *config,
			       bool for_cpus, struct pipeline *pipeline)
{
	set->count = 0;
	struct chooser chooser CLEANUP(chooser_deinit) = { set, &pipeline->catalog, for_cpus,
							   .by_name = config->lists.count };
	buffer_printf(&chooser.available, "%s", wall_time);
	VECTOR_FOR_EACH(list, &config->lists)
		TRY(add_list(&chooser, *list));
	if (!config->lists.count)
		TRY(add_list(&chooser, default_list));

	TRY(buffer_check(&chooser.available));
	TRY(buffer_check(&chooser.unavailable));
	TRY(catalog_add_string(&pipeline->catalog, (const char *)chooser.available.bytes,
			       &pipeline->header.counters));
	return catalog_add_string(&pipeline->catalog, (const char *)chooser.unavailable.bytes,
				  &pipeline->header.unavailable_counters);
}

struct error *counter_set_add_snapshot(const struct counter_set *set, struct order *order,
				       struct event event, const struct wire_reading *readings,
				       unsigned absent)
{
	struct counter_reading all[1 + WIRE_MAX_COUNTERS] = {
		{ .value = order_trace_time(order, event.time) },
	};
	event.kind = EVENT_COUNTERS;
	event.counters.readings = all;
	event.counters.present = 1;
	for (unsigned index = 0; index < set->count; index++) {
		if (absent >> index & 1)
			continue;
		event.counters.present |= 2U << index;
		all[1 + index].value = readings[index].value;
		if (!counter_is_software(&set->counters[index])) {
			all[1 + index].enabled = readings[index].enabled;
			all[1 + index].running = readings[index].running;
		}
	}
	return order_add(order, &event);
}
