#include "format/live/checkpointer.h"

struct origin {
	uint32_t thread;
	uint32_t stack;
	uint32_t label;
	uint16_t flags;
	uint16_t heap_call;
};

/* A process's blocks end with it, so a checkpoint has no place for those that come late. */
static inline struct error *choose_tag(void *context, struct live_owner *owner,
				       const struct event *event, uint32_t *tag)
{
	struct checkpointer *checkpointer = context;
	struct origin origin = { event->thread, event->stack, event->label,
				 event->flags & EVENT_LATE, event->heap_call };
	*tag = LIVE_UNTRACKED;
	if (UNLIKELY(checkpointer->open_reallocs.count))
		map_remove(&checkpointer->open_reallocs, event->thread);
	return owner->state == OWNER_RUNNING
		       ? intern_table_add(&checkpointer->origins, &origin, tag)
		       : NULL;
}

static inline struct error *block_ended(void *context, struct live_owner *owner UNUSED,
					const struct live_ending *ending UNUSED,
					const struct event *event)
{
	struct checkpointer *checkpointer = context;
	checkpointer->changes++;
	return UNLIKELY(event->heap_call && event->kind == EVENT_FREE &&
			checkpointer->follows_reallocs)
		       ? map_set(&checkpointer->open_reallocs, event->thread, 0)
		       : NULL;
}

static void block_doubted(void *context, const struct block *block UNUSED)
{
	((struct checkpointer *)context)->changes++;
}

static const struct live_observer observer = { choose_tag, block_ended, block_doubted,
					       .owner_size = sizeof(struct live_owner) };

void checkpointer_init(struct checkpointer *checkpointer, const struct catalog *catalog,
		       uint64_t sample_interval)
{
	*checkpointer = (struct checkpointer){ .sample_interval = sample_interval };
	for (enum space space = 0; space < SPACE_COUNT; space++)
		checkpointer->spaces[space] =
			(struct live_space){ space, catalog, &observer, .context = checkpointer };
	intern_table_init(&checkpointer->origins, sizeof(struct origin), sizeof(struct origin));
}

void checkpointer_deinit(struct checkpointer *checkpointer)
{
	for (enum space space = 0; space < SPACE_COUNT; space++)
		live_deinit(&checkpointer->spaces[space]);
	intern_table_deinit(&checkpointer->origins);
	map_deinit(&checkpointer->open_reallocs);
}

struct error *checkpointer_apply(struct checkpointer *checkpointer, const struct event *events,
				 size_t count)
{
	for (const struct event *end = events + count; events < end;) {
		if (event_is_memory(events)) {
			struct live_space *live = &checkpointer->spaces[event_space(events)];
			struct live_owner *owner;
			TRY(live_find_owner(live, events, &owner));
			TRY(live_apply_run(live, &observer, owner, &events, end, UINT64_MAX));
			continue;
		}
		for (enum space space = 0; space < SPACE_COUNT; space++)
			TRY(live_follow(&checkpointer->spaces[space], events));
		events++;
	}
	return NULL;
}

uint32_t checkpointer_stack(const struct checkpointer *checkpointer, const struct block *block)
{
	return ((const struct origin *)intern_table_row(&checkpointer->origins, live_tag(block)))
		->stack;
}

unsigned checkpointer_call(const struct checkpointer *checkpointer, const struct block *block)
{
	return ((const struct origin *)intern_table_row(&checkpointer->origins, live_tag(block)))
		->heap_call;
}

struct visit {
	const struct checkpointer *checkpointer;
	const struct live_space *live;
	const struct live_owner *owner;
	void *result;
};

static struct error *visit_all(const struct checkpointer *checkpointer,
			       struct error *(*function)(void *, const struct range *),
			       void *result)
{
	for (enum space space = 0; space < SPACE_COUNT; space++) {
		const struct live_space *live = &checkpointer->spaces[space];
		VECTOR_FOR_EACH(owner, &live->owners) {
			struct visit visit = { checkpointer, live, *owner, result };
			if (*owner)
				TRY(live_visit(*owner, function, &visit));
		}
	}
	return NULL;
}

static struct error *mark_origin(void *context, const struct range *range)
{
	bool *origins = ((struct visit *)context)->result;
	origins[live_tag(&range->block)] = true;
	return NULL;
}

struct error *checkpointer_prune(struct checkpointer *checkpointer, struct catalog_marks *marks)
{
	struct intern_table *origins = &checkpointer->origins;
	bool *used AUTO_FREE = NULL;
	TRY_ALLOCATE(used, origins->count);
	TRY(visit_all(checkpointer, mark_origin, used));
	TRY(intern_table_retain(origins, used));
	for (uint32_t id = 0; id < origins->count; id++) {
		const struct origin *origin = intern_table_row(origins, id);
		catalog_mark(marks, TABLE_THREADS, origin->thread);
		catalog_mark(marks, TABLE_STACKS, origin->stack);
		catalog_mark(marks, TABLE_STRINGS, origin->label);
	}

	const struct catalog *catalog = marks->catalog;
	const bool *threads = marks->needed[TABLE_THREADS];
	for (uint32_t id = 0; id < catalog_count(catalog, TABLE_THREADS); id++) {
		if (!threads[id])
			map_remove(&checkpointer->open_reallocs, id);
	}
	bool *images AUTO_FREE = NULL;
	TRY_ALLOCATE(images, catalog_count(catalog, TABLE_IMAGES));
	for (uint32_t id = 0; id < catalog_count(catalog, TABLE_THREADS); id++)
		images[catalog_thread(catalog, id)->image] |= threads[id];
	for (enum space space = 0; space < SPACE_COUNT; space++) {
		for (uint32_t id = 1; id < checkpointer->spaces[space].owners.count; id++) {
			if (!images[id])
				live_drop_owner(&checkpointer->spaces[space], id);
		}
	}
	return NULL;
}

static struct error *list_block(void *context, const struct range *range)
{
	const struct visit *visit = context;
	const struct block *block = &range->block;
	const struct space_row *space = &spaces[visit->live->space];
	const struct origin *origin =
		intern_table_row(&visit->checkpointer->origins, live_tag(block));
	/* A reader weighs a sampled block by its size, which is wrong for what is left of one. */
	bool misweighed = space->is_sampled && block->size < range->whole_size &&
			  block->size < visit->checkpointer->sample_interval;
	bool uncertain = misweighed || live_is_doubtful(visit->live, visit->owner, block);
	struct event event = {
		.time = block->time,
		.kind = space->allocation,
		.flags = origin->flags | (uncertain ? EVENT_UNCERTAIN : 0) |
			 (block->tag & LIVE_REPLACED ? EVENT_REPLACED : 0),
		.heap_call = origin->heap_call,
		.thread = origin->thread,
		.stack = origin->stack,
		.label = origin->label,
		.block = { .address = block->address, .size = block->size },
	};
	return VECTOR_PUSH((event_vector *)visit->result, event);
}

static int compare_blocks(const void *left_pointer, const void *right_pointer)
{
	const struct event *left = left_pointer;
	const struct event *right = right_pointer;
	if (left->time != right->time)
		return COMPARE(left->time, right->time);
	if (left->block.address != right->block.address)
		return COMPARE(left->block.address, right->block.address);
	return COMPARE(left->thread, right->thread) ?: COMPARE(left->kind, right->kind);
}

struct error *checkpointer_list(const struct checkpointer *checkpointer, event_vector *blocks)
{
	blocks->count = 0;
	TRY(visit_all(checkpointer, list_block, blocks));
	VECTOR_SORT(blocks, compare_blocks);
	return NULL;
}
