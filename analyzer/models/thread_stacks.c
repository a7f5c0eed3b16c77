#include "analyzer/models/thread_stacks.h"

#include "common/starts_with.h"
#include "common/units.h"

/* This is the default of the tunable glibc.pthread.stack_cache_size. */
#define STACK_CACHE_SIZE (40 * MIB)

static bool is_pthread_create(const struct catalog *catalog, const struct stack *node)
{
	const char *name = catalog_string(catalog, catalog_frame(catalog, node->frame)->name);
	return starts_with(name + strspn(name, "_"), "pthread_create");
}

/* The stack that called pthread_create, or 0 if glibc did not make the mapping for a thread. */
static uint32_t creator_of(const struct catalog *catalog, uint32_t stack)
{
	/* mmap and allocate_stack may have frames of their own. */
	for (int depth = 0; depth < 3 && stack > STACK_CUT; depth++) {
		const struct stack *node = catalog_stack(catalog, stack);
		if (is_pthread_create(catalog, node))
			return node->parent;
		stack = node->parent;
	}
	return 0;
}

static bool is_preloaded(const struct playback *playback)
{
	return strcmp(catalog_string(playback->catalog, playback->header->heap_method),
		      "preload") == 0;
}

struct error *thread_creators_update(struct thread_creators *creators,
				     const struct catalog *catalog)
{
	for (; creators->stacks_seen < catalog_count(catalog, TABLE_STACKS);
	     creators->stacks_seen++) {
		const struct stack *node = catalog_stack(catalog, creators->stacks_seen);
		if (node->parent > STACK_CUT && is_pthread_create(catalog, node))
			TRY(map_set(&creators->frames, catalog_stack(catalog, node->parent)->frame,
				    0));
	}
	return NULL;
}

/*
 * The preloaded agent records a stack at the caller of pthread_create. That caller is known by the
 * block that pthread_create allocates for each new stack, unless sampling has passed it over.
 */
enum mapping_use thread_creators_judge(const struct thread_creators *creators,
				       const struct playback *playback, uint32_t stack)
{
	const struct catalog *catalog = playback->catalog;
	if (stack <= STACK_CUT)
		return USE_UNKNOWN;
	if (creator_of(catalog, stack) ||
	    map_find(&creators->frames, catalog_stack(catalog, stack)->frame))
		return USE_THREAD;
	return playback->header->sample_interval && is_preloaded(playback) ? USE_UNKNOWN
									   : USE_OTHER;
}

/* A page's number fits 36 bits in the 48-bit address spaces where stacks lie. */
static uint64_t address_key(uint32_t image, const struct event *event)
{
	return (uint64_t)image << 36 ^ event->block.address >> 12;
}

/* A stack is unmapped whole, so other mappings need not be followed through partial unmaps. */
static void forget_mapping(struct thread_stacks *stacks, uint32_t image, const struct event *event)
{
	const struct map_entry *known = map_find(&stacks->by_address, address_key(image, event));
	if (!known)
		return;
	struct mapping_site *site = &stacks->sites.items[known->value - 1];
	site->live--;
	site->live_bytes -= MIN(site->live_bytes, event->block.size);
	map_remove(&stacks->by_address, address_key(image, event));
}

/* The preloaded agent's record of a stack looks like any mmap, so all mappings are followed. */
static struct error *add_mapping(struct thread_stacks *stacks, uint32_t image,
				 const struct event *event)
{
	uint32_t creator = creator_of(stacks->playback->catalog, event->stack);
	if (!creator && !stacks->sees_joins)
		return NULL;
	uint32_t stack = creator ?: event->stack;
	struct map_entry *known;
	TRY(map_insert(&stacks->by_stack, (uint64_t)image << 32 | stack, &known));
	if (!known->value) {
		struct map_entry *first;
		TRY(map_insert(&stacks->first_of_image, image, &first));
		TRY(VECTOR_PUSH(&stacks->sites, (struct mapping_site){ .stack = stack,
								       .next = first->value,
								       .is_glibc = creator }));
		first->value = known->value = stacks->sites.count;
	}
	struct mapping_site *site = &stacks->sites.items[known->value - 1];
	site->largest = MAX(site->largest, event->block.size);
	site->live_bytes += event->block.size;
	site->live++;
	return map_set(&stacks->by_address, address_key(image, event), known->value);
}

static struct error *find_creators(struct thread_stacks *stacks)
{
	const struct catalog *catalog = stacks->playback->catalog;
	for (uint32_t id = STACK_CUT + 1; id < catalog_count(catalog, TABLE_STACKS); id++) {
		const struct stack *node = catalog_stack(catalog, id);
		if (is_pthread_create(catalog, node))
			TRY(map_set(&stacks->creators, node->parent, 0));
	}
	return NULL;
}

static struct error *consume(void *context, const struct event_batch *batch)
{
	struct thread_stacks *stacks = context;
	stacks->saw_checkpoint |= batch->checkpoint;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event->kind != EVENT_MAP && event->kind != EVENT_UNMAP)
			continue;
		uint32_t image = playback_image(stacks->playback, event);
		forget_mapping(stacks, image, event);
		if (event->kind == EVENT_MAP)
			TRY(add_mapping(stacks, image, event));
	}
	return batch->end && stacks->sites.count ? find_creators(stacks) : NULL;
}

struct error *thread_stacks_init(struct thread_stacks *stacks, struct playback *playback)
{
	*stacks = (struct thread_stacks){ playback, .sees_joins = is_preloaded(playback) };
	return playback_add_window_consumer(playback, consume, stacks, HEAP_PAST_KINDS);
}

void thread_stacks_deinit(struct thread_stacks *stacks)
{
	vector_deinit(&stacks->sites);
	map_deinit(&stacks->first_of_image);
	map_deinit(&stacks->by_stack);
	map_deinit(&stacks->by_address);
	map_deinit(&stacks->creators);
}

static bool passes_through(const struct symbols *symbols, uint32_t call, uint32_t stack)
{
	/* A stack that no requested one descends from has no call. */
	uint32_t wanted = stack < symbols->stacks.count ? symbols_call_of(symbols, stack) : 0;
	while (call > wanted && call > CALL_CUT)
		call = symbols_call(symbols, call)->parent;
	return wanted > CALL_CUT && call == wanted;
}

enum threads_left thread_stacks_left(const struct thread_stacks *stacks, uint32_t image,
				     uint32_t call)
{
	const struct map_entry *first = map_find(&stacks->first_of_image, image);
	struct mapping_site sum = { 0 };
	for (uint32_t next = first ? first->value : 0; next;) {
		const struct mapping_site *site = &stacks->sites.items[next - 1];
		next = site->next;
		if (!map_find(&stacks->creators, site->stack) ||
		    (call && !passes_through(&stacks->playback->symbols, call, site->stack)))
			continue;
		sum.largest = MAX(sum.largest, site->largest);
		sum.live += site->live;
		sum.live_bytes += site->live_bytes;
		sum.is_glibc |= site->is_glibc;
	}
	bool are_few = sum.live <= RUNNING_THREADS;
	if (!sum.largest) /* A checkpoint has no record of the threads that were joined before it.
			   */
		are_few = stacks->sees_joins && stacks->saw_checkpoint;
	else if (sum.is_glibc)
		are_few = sum.live_bytes <= STACK_CACHE_SIZE + RUNNING_THREADS * sum.largest;
	else if (!sum.live)
		return THREADS_NONE_LEFT;
	return are_few ? THREADS_FEW_LEFT : THREADS_MANY_OR_UNKNOWN;
}
