#include "analyzer/models/function_costs.h"

#include <string.h>

#include "analyzer/models/waiters.h"

static int compare_costs(const void *left_cost, const void *right_cost)
{
	const struct function_cost *left = left_cost;
	const struct function_cost *right = right_cost;
	return COMPARE(right->self, left->self)
		       ?: COMPARE(right->total, left->total)
		       ?: strcmp(function_cost_name(left), function_cost_name(right))
		       ?: COMPARE(left->function, right->function);
}

static void charge(struct function_cost *cost, const struct profile_entry *entry)
{
	cost->total += entry->value;
	cost->total_count += entry->count;
	cost->uncertain |= entry->uncertain;
}

static int compare_times(const void *left_time, const void *right_time)
{
	const struct named_time *left = left_time;
	const struct named_time *right = right_time;
	return COMPARE(right->time, left->time) ?: strcmp(left->name, right->name);
}

/* The entries come largest first, so a name that finds no room has only small stacks. */
static void charge_wait(struct function_cost *cost, const char *name, uint64_t time)
{
	for (size_t index = 0; name && time && index < WAIT_NAMES_KEPT; index++) {
		struct named_time *part = &cost->waits_in[index];
		if (part->name && strcmp(part->name, name) != 0)
			continue;
		*part = (struct named_time){ name, part->time + time };
		qsort(cost->waits_in, index + 1, sizeof(*part), compare_times);
		return;
	}
}

static void charge_self(struct function_cost *cost, const struct profile *profile,
			const struct profile_entry *entry)
{
	const struct wait_figures *waits = entry_waits(profile, entry);
	if (entry->waiter)
		charge_wait(cost, name_wait(profile->symbols, entry->call, entry->waiter),
			    entry->value - waits->stopped);
	cost->self += entry->value;
	cost->self_count += entry->count;
	cost->self_variance += entry->variance;
	wait_figures_add(&cost->waits, waits);
}

struct error *function_costs_gather(const struct profile *profile, function_costs *costs)
{
	const struct symbols *symbols = profile->symbols;
	size_t count = symbols->functions.count;
	const struct profile_entry **last_charged AUTO_FREE = NULL;
	TRY_ALLOCATE(last_charged, count);
	TRY(VECTOR_EXTEND(costs, count + 1));

	VECTOR_FOR_EACH(entry, &profile->entries) {
		const struct call *self = symbols_call(symbols, entry->waiter ?: entry->call);
		if (!self->depth) {
			charge(&costs->items[count], entry);
			charge_self(&costs->items[count], profile, entry);
		}
		CALL_FOR_EACH(node, symbols, entry->call) {
			uint32_t function = symbols_place(symbols, node->place)->function;
			if (node == self)
				charge_self(&costs->items[function], profile, entry);
			if (last_charged[function] == entry)
				continue;
			last_charged[function] = entry;
			costs->items[function].function = symbols_function(symbols, function);
			charge(&costs->items[function], entry);
		}
	}

	costs->count = 0;
	for (size_t index = 0; index <= count; index++) {
		if (costs->items[index].total_count)
			costs->items[costs->count++] = costs->items[index];
	}
	VECTOR_SORT(costs, compare_costs);
	return NULL;
}

/* The next frame outwards that has a name, or else one of depth 0. */
static const struct call *named_caller(const struct symbols *symbols, const struct call *node)
{
	do
		node = symbols_call(symbols, node->parent);
	while (node->depth && !call_function(symbols, node)->symbol[0]);
	return node;
}

/* A stack of a waiter, and the frame that has been reached on the way out. */
typedef VECTOR(struct climb {
	const struct call *node;
	uint64_t time;
}) climb_list;

static struct error *add_up_climbs(const struct symbols *symbols, const climb_list *climbs,
				   named_times *sums)
{
	struct map places CLEANUP(map_deinit) = { 0 };
	sums->count = 0;
	VECTOR_FOR_EACH(climb, climbs) {
		if (!climb->node->depth)
			continue;
		const struct function *function = call_function(symbols, climb->node);
		struct map_entry *place;
		TRY(map_insert(&places, function->name_id, &place));
		if (!place->value) {
			TRY(VECTOR_PUSH(sums, (struct named_time){ function->name, 0 }));
			place->value = sums->count;
		}
		sums->items[place->value - 1].time += climb->time;
	}
	VECTOR_SORT(sums, compare_times);
	return NULL;
}

struct error *waiter_callers_gather(const struct profile *profile, const struct function_cost *cost,
				    named_times *callers)
{
	enum { MINOR_PART = 10 };

	const struct symbols *symbols = profile->symbols;
	climb_list climbs CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(entry, &profile->entries) {
		const struct call *node = symbols_call(symbols, entry->waiter);
		if (node->depth && call_function(symbols, node) == cost->function)
			TRY(VECTOR_PUSH(&climbs, (struct climb){ node, entry->value }));
	}
	const char *passed = function_cost_name(cost);
	for (;;) {
		VECTOR_FOR_EACH(climb, &climbs) {
			if (climb->node->depth &&
			    strcmp(call_function(symbols, climb->node)->name, passed) == 0)
				climb->node = named_caller(symbols, climb->node);
		}
		TRY(add_up_climbs(symbols, &climbs, callers));
		if (!callers->count ||
		    callers->items[0].time < cost->self - cost->self / MINOR_PART)
			return NULL;
		passed = callers->items[0].name;
	}
}
