/* The entries of a profile of CPU samples, waits or both, and its sums by thread. */
#include "analyzer/models/patterns.h"
#include "analyzer/models/profile_builder.h"
#include "analyzer/models/waiters.h"

bool sample_matches(const char *pattern, const struct symbols *symbols, uint32_t call,
		    uint32_t thread_name)
{
	CALL_FOR_EACH(node, symbols, call) {
		if (pattern_matches(pattern, call_function(symbols, node)->name))
			return true;
	}
	return pattern_matches(pattern, symbols_string(symbols, thread_name));
}

static bool any_matches(const text_list *patterns, const struct symbols *symbols, uint32_t call,
			uint32_t thread_name)
{
	VECTOR_FOR_EACH(pattern, patterns) {
		if (sample_matches(*pattern, symbols, call, thread_name))
			return true;
	}
	return false;
}

static bool passes(const struct sample_filter *filter, const struct symbols *symbols, uint32_t call,
		   uint32_t thread_name)
{
	return (!filter->focus.count || any_matches(&filter->focus, symbols, call, thread_name)) &&
	       !any_matches(&filter->ignore, symbols, call, thread_name);
}

static struct error *add_to_thread(struct profile *profile, struct map *places,
				   const struct weighted_stack *row)
{
	const struct image *image = catalog_image(profile->playback->catalog, row->image);
	uint32_t pid = image->pid;
	struct map_entry *place;
	TRY(map_insert(places, (uint64_t)pid << 32 | row->tid, &place));
	if (!place->value) {
		TRY(VECTOR_PUSH(&profile->threads, (struct thread_time){ pid, .tid = row->tid }));
		place->value = profile->threads.count;
	}
	/* Rows come in the order of their first events, so this ends as the latest name. */
	struct thread_time *thread = &profile->threads.items[place->value - 1];
	thread->name = row->thread_name;
	thread->title = row->tid == pid ? image->title : 0;
	thread->has_exact_time |= row->weight > row->sampled_weight;
	thread->times[row->activity] += row->weight;
	thread->never_ran |= row->waits.unbroken > 0;
	return NULL;
}

/* Those that run or try to are the ones to look at, so idle threads come last. */
static int compare_threads(const void *left_thread, const void *right_thread)
{
	const struct thread_time *left = left_thread;
	const struct thread_time *right = right_thread;
	return COMPARE(right->times[ON_CPU] + right->times[IN_RUN_QUEUE],
		       left->times[ON_CPU] + left->times[IN_RUN_QUEUE])
		       ?: COMPARE(left->pid, right->pid) ?: COMPARE(left->tid, right->tid);
}

static struct error *add_row(struct builder *builder, const struct weighted_stack *row,
			     uint32_t call)
{
	struct group_key key = { .owner = row->image, .call = call, .label = row->thread_name };
	uint32_t id;
	TRY(builder_find_group(builder, key, row->image, &id));
	struct profile *profile = builder->profile;
	struct profile_entry *entry = &profile->entries.items[id];
	group_at(builder, id)->count += (double)row->events;
	entry->value += row->weight;
	entry->variance += row->variance;
	if (cost_has_waits(profile->cost)) {
		TRY(VECTOR_EXTEND(&profile->waits, (size_t)id + 1));
		wait_figures_add(&profile->waits.items[id], &row->waits);
	}
	if (row->activity == BLOCKED)
		entry->waiter = find_waiter(&builder->own, call);
	profile->times[row->activity] += row->weight;
	profile->sampled_value += row->sampled_weight;
	return NULL;
}

struct error *builder_gather_samples(struct builder *builder)
{
	struct analysis *analysis = builder->analysis;
	struct profile *profile = builder->profile;
	struct symbols *symbols = &analysis->playback->symbols;
	const struct intern_table *table = &analysis->stacks[profile->cost].rows;
	const struct weighted_stack *rows = table->rows;
	for (size_t index = 0; index < table->count; index++)
		TRY(symbols_request(symbols, rows[index].stack));
	TRY(symbols_resolve(symbols));

	if (cost_has_waits(profile->cost))
		TRY(own_frames_init_by_names(&builder->own, symbols, &analysis->query.wrappers));
	struct map threads CLEANUP(map_deinit) = { 0 };
	for (const struct weighted_stack *row = rows; row && row < rows + table->count; row++) {
		uint32_t call = symbols_call_of(symbols, row->stack);
		if (!passes(&analysis->query.samples, symbols, call, row->thread_name)) {
			profile->filtered_value += row->weight;
			continue;
		}
		TRY(add_row(builder, row, call));
		if (cost_has_waits(profile->cost))
			TRY(add_to_thread(profile, &threads, row));
	}
	VECTOR_SORT(&profile->threads, compare_threads);
	return NULL;
}
