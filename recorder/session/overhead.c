#include "recorder/session/overhead.h"

#include "recorder/system/messages.h"
#include "recorder/system/pace.h"

/* A span is judged once it is this long, and the targets have run for that long in it. */
#define SHORTEST_SPAN (200 * MILLISECOND)
#define LEAST_TARGET_TIME (20 * MILLISECOND)
#define FIRST_INTERVAL (50 * MILLISECOND)

enum {
	/* A warning is due once the cost is these shares of a core and of the targets' time. */
	ONE_IN_OF_CORE = 25,
	ONE_IN_OF_TARGET = 10,
	/* One span may hold a target's start, or a stall of the machine. */
	SPANS_TO_EXCEED = 2,
};

struct span {
	uint64_t length;
	uint64_t own_time; /* the CPU time that the targets would have needed untraced */
	uint64_t cost;
	const struct source_cost *dearest;
	uint64_t rate; /* of what the dearest source counts, in a second */
};

/* The time of a child that has been waited for moves to its parent, so short lives count too. */
static uint64_t read_target_time(const struct processes *processes)
{
	uint64_t total = 0;
	MAP_FOR_EACH(entry, &processes->by_pid) {
		clockid_t clock;
		if (process_is_running(entry->pointer) &&
		    clock_getcpuclockid((pid_t)entry->key, &clock) == 0)
			total += clock_read(clock) + procfs_children_time(entry->key);
	}
	return total;
}

/* *is_sound says whether the time since the last reading can be judged. */
static struct error *take_reading(struct overhead *overhead, struct source_set *sources,
				  struct overhead_reading *reading, bool *is_sound)
{
	uint64_t raw = read_target_time(&sources->targets->processes);
	*is_sound = overhead->start.time && raw >= overhead->raw_target_time;
	overhead->target_time += raw - MIN(raw, overhead->raw_target_time);
	overhead->raw_target_time = raw;
	*reading = (struct overhead_reading){ .time = clock_now(),
					      .target_time = overhead->target_time };
	size_t count = 0;
	VECTOR_FOR_EACH(source, &sources->active) {
		if (!source->type->cost || count == MAX_COSTLY_SOURCES)
			continue;
		struct source_cost *cost = &reading->costs[count++];
		TRY(source->type->cost(source->state, reading->target_time, cost));
		*is_sound &= !cost->is_provisional;
	}
	return NULL;
}

static struct span span_between(const struct overhead_reading *start,
				const struct overhead_reading *end)
{
	struct span span = { .length = end->time - start->time,
			     .own_time = end->target_time - start->target_time };
	uint64_t highest = 0;
	for (size_t index = 0; index < MAX_COSTLY_SOURCES; index++) {
		const struct source_cost *before = &start->costs[index];
		const struct source_cost *after = &end->costs[index];
		uint64_t processor_time = after->processor_time - before->processor_time;
		uint64_t cost = processor_time + after->waiting_time - before->waiting_time;
		span.own_time -= MIN(span.own_time, processor_time);
		span.cost += cost;
		if (cost <= highest)
			continue;
		highest = cost;
		span.dearest = after;
		/* What it counts may have changed, and then there is only the count so far. */
		uint64_t count =
			after->count - (after->counted == before->counted ? before->count : 0);
		span.rate = (__uint128_t)count * SECOND / span.length;
	}
	return span;
}

struct figure {
	char text[32];
};

/* The estimate has no more than two digits to give. */
static struct figure format_figure(double value)
{
	struct figure figure;
	snprintf(figure.text, sizeof(figure.text),
		 value < 0.995	? "%.2g"
		 : value < 9.95 ? "%.1f"
				: "%.0f",
		 value);
	return figure;
}

static struct error *judge(struct overhead *overhead, struct pipeline *pipeline, struct span span)
{
	/* Sources that together claim all of the time leave nothing to divide by. */
	if (!span.dearest || !span.own_time) {
		overhead->spans_over_limit = 0;
		return NULL;
	}
	double added = (double)span.cost / (double)span.own_time;
	bool is_over = overhead->limit && added * 100 > overhead->limit;
	overhead->spans_over_limit = is_over ? overhead->spans_over_limit + 1 : 0;
	if (overhead->spans_over_limit == SPANS_TO_EXCEED) {
		overhead->is_exceeded = true;
		return pipeline_warn(
			pipeline, SOURCE_HEAP, EVERY_PROCESS,
			"the heap was no longer watched after %s, since that cost the "
			"target about %s%% more time and --max-overhead allows %g%%; %s",
			format_duration(order_trace_time(&pipeline->order, clock_now())).text,
			format_figure(added * 100).text, overhead->limit, span.dearest->advice);
	}
	if (overhead->warned || is_over || span.dearest->is_expected ||
	    span.cost < span.length / ONE_IN_OF_CORE ||
	    span.cost < (span.own_time + span.cost) / ONE_IN_OF_TARGET)
		return NULL;
	overhead->warned = true;
	say("warning: %s: %s %s a second give the target an estimated slowdown of about %sx; %s",
	    span.dearest->cause ?: "the allocator is busy", format_count(span.rate).text,
	    span.dearest->counted, format_figure(1 + added).text, span.dearest->advice);
	return NULL;
}

/* Whether a further reading could lead to a warning or a stop. */
static bool is_worth_reading(const struct overhead *overhead)
{
	if (overhead->limit)
		return true;
	bool may_warn = !overhead->start.time;
	for (size_t index = 0; index < MAX_COSTLY_SOURCES; index++) {
		const struct source_cost *cost = &overhead->start.costs[index];
		may_warn |= cost->counted && !cost->is_expected;
	}
	return may_warn && !overhead->warned;
}

struct error *overhead_update(struct overhead *overhead, struct source_set *sources)
{
	if (!is_worth_reading(overhead) || clock_now() < overhead->next_time)
		return NULL;
	struct pace pace = pace_begin();
	struct overhead_reading reading;
	bool is_sound;
	TRY(take_reading(overhead, sources, &reading, &is_sound));
	/* A source may be measuring until the next reading, so that is not put off for long. */
	overhead->next_time = MIN(pace_next_time(pace), clock_now() + SECOND);
	/* A source needs two readings to see that it is busy, and a short run needs a figure. */
	if (!overhead->start.time)
		overhead->next_time = reading.time + FIRST_INTERVAL;

	const struct overhead_reading *start = &overhead->start;
	if (is_sound && (reading.time - start->time < SHORTEST_SPAN ||
			 reading.target_time - start->target_time < LEAST_TARGET_TIME))
		return NULL;
	if (is_sound)
		TRY(judge(overhead, sources->targets->pipeline, span_between(start, &reading)));
	overhead->start = reading;
	return NULL;
}
