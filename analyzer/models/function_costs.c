#include "analyzer/models/function_costs.h"

#include <string.h>

#include "analyzer/symbols/library_names.h"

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

/* The C library's name for the wait says more than an interpreter's frames on the way to it. */
static const struct function *waited_in(const struct symbols *symbols,
					const struct profile_entry *entry)
{
	const struct function *callee = NULL;
	const struct function *in_library = NULL;
	for (uint32_t call = entry->call; entry->waiter && call != entry->waiter;
	     call = symbols_call(symbols, call)->parent) {
		callee = call_function(symbols, symbols_call(symbols, call));
		in_library = is_runtime_module(callee->module_name) ? callee : in_library;
	}
	return in_library ?: callee;
}

/* The entries come largest first. */
static void charge_self(struct function_cost *cost, const struct symbols *symbols,
			const struct profile_entry *entry)
{
	const struct function *callee = waited_in(symbols, entry);
	cost->waits_in = cost->waits_in ?: callee;
	cost->waits_elsewhere |= callee && callee != cost->waits_in;
	cost->self += entry->value;
	cost->self_count += entry->count;
	cost->self_variance += entry->variance;
	wait_figures_add(&cost->waits, &entry->waits);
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
			charge_self(&costs->items[count], symbols, entry);
		}
		CALL_FOR_EACH(node, symbols, entry->call) {
			uint32_t function = symbols_place(symbols, node->place)->function;
			if (node == self)
				charge_self(&costs->items[function], symbols, entry);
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
