/* The table of blocks. A block's row is written when it ends, or the trace does. */
#include "analyzer/playback/event_names.h"
#include "analyzer/views/export/parquet/tables.h"

static const struct table_column columns[] = {
	{ "segment", CELL_SERIAL },  { "space", CELL_TEXT },  { "pid", CELL_NUMBER },
	{ "stack_id", CELL_NUMBER }, { "cache", CELL_TEXT },  { "address", CELL_ADDRESS },
	{ "birth", CELL_TIME },	     { "death", CELL_TIME },  { "fate", CELL_TEXT },
	{ "size", CELL_NUMBER },     { "weight", CELL_REAL }, { "bytes", CELL_NUMBER },
	{ "uncertain", CELL_FLAG },
};

/* How and when some of an owner's blocks end. */
struct ending {
	struct block_follower *follower;
	const struct live_owner *owner;
	const char *fate; /* NULL if they live on */
	uint64_t time;
};

static struct origin origin_in(const struct tables *tables, const struct event *event)
{
	return (struct origin){ playback_image(tables->playback, event), event->stack,
				event->label };
}

static const struct origin *origin_of(const struct tables *tables, const struct block *block)
{
	return intern_table_row(&tables->origins, live_tag(block));
}

static struct amount weigh(const struct block_follower *follower, const struct range *range)
{
	return amount_of(
		range->block.size, range->whole_size,
		playback_sample_interval(follower->tables->playback, follower->live.space));
}

static struct error *write_block(void *context, const struct range *range)
{
	const struct ending *ending = context;
	const struct live_space *live = &ending->follower->live;
	struct tables *tables = ending->follower->tables;
	const struct block *block = &range->block;
	const struct origin *origin = origin_of(tables, block);
	struct amount amount = weigh(ending->follower, range);
	struct cell cells[ARRAY_LENGTH(columns)] = {
		cell_if(ending->fate, current_segment(tables)),
		cell_text(space_name(live->space)),
		pid_cell(tables, origin->image),
		cell_number(origin->stack),
		string_cell(tables, origin->cache),
		cell_number(block->address),
		time_cell(tables, block->time),
		cell_if(ending->fate, time_cell(tables, MAX(ending->time, block->time)).number),
		cell_text(ending->fate ?: "live"),
		cell_number(block->size),
		cell_real(amount.blocks),
		cell_number(amount.bytes),
		cell_number(live_is_doubtful(live, ending->owner, block)),
	};
	return table_add_row(&tables->blocks, cells);
}

static struct error *choose_tag(void *context, struct live_owner *owner UNUSED,
				const struct event *event, uint32_t *tag)
{
	struct tables *tables = ((struct block_follower *)context)->tables;
	struct origin origin = origin_in(tables, event);
	return intern_table_add_under(&tables->origins, origin.stack, &origin, tag);
}

/* Of a range that is freed in part, the rest gets a row of its own later. */
static struct error *block_ended(void *context, struct live_owner *owner,
				 const struct live_ending *ending, const struct event *event)
{
	struct block_follower *follower = context;
	struct range freed = ending->was;
	freed.block.address += ending->head;
	freed.block.size -= ending->head + ending->tail;
	TRY(costs_add_memory(follower->tables, event, origin_of(follower->tables, &freed.block),
			     weigh(follower, &freed), true));
	return write_block(&(struct ending){ follower, owner, "freed", event->time }, &freed);
}

/* The block's tag keeps the doubt. */
static void block_doubted(void *context UNUSED, const struct block *block UNUSED)
{
}

static struct error *write_owned(struct block_follower *follower, const struct live_owner *owner)
{
	static const char *const fates[] = { [OWNER_EXITED] = "exit", [OWNER_REPLACED] = "exec" };
	return live_visit(
		owner, write_block,
		&(struct ending){ follower, owner, fates[owner->state], owner->end_time });
}

/* An owner that still runs is emptied for a checkpoint, which lists its live blocks again. */
static struct error *owner_emptied(void *context, struct live_owner *owner, uint64_t time UNUSED,
				   bool leaked)
{
	struct block_follower *follower = context;
	struct tables *tables = follower->tables;
	if (leaked && follower->live.space == tables->job->analysis->space)
		TRY(map_set(&tables->exit_segments, owner->id, current_segment(tables)));
	return owner->state == OWNER_RUNNING ? NULL : write_owned(follower, owner);
}

static const struct live_observer observer = {
	.choose_tag = choose_tag,
	.block_ended = block_ended,
	.block_doubted = block_doubted,
	.owner_emptied = owner_emptied,
	.owner_size = sizeof(struct live_owner),
};

struct error *blocks_begin(struct tables *tables)
{
	intern_table_init(&tables->origins, sizeof(struct origin), sizeof(struct origin));
	for (enum space space = 0; space < SPACE_COUNT; space++) {
		struct block_follower *follower = &tables->followers[space];
		*follower = (struct block_follower){
			{ space, tables->playback->catalog, &observer, .context = follower }, tables
		};
	}
	return table_open(tables, &tables->blocks, "blocks", columns, ARRAY_LENGTH(columns));
}

static struct error *apply(struct block_follower *follower, const struct event *event,
			   bool checkpoint)
{
	struct live_owner *owner;
	TRY(live_find_owner(&follower->live, event, &owner));
	if (event_allocates(event) && !checkpoint) {
		struct origin origin = origin_in(follower->tables, event);
		struct range range = { { .size = event->block.size }, event->block.size };
		TRY(costs_add_memory(follower->tables, event, &origin, weigh(follower, &range),
				     false));
	}
	return live_apply_run(&follower->live, &observer, owner, &event, event + 1, 0);
}

static struct error *follow(struct block_follower *follower, const struct event_batch *batch)
{
	struct live_space *live = &follower->live;
	if (batch->restart)
		TRY(live_restart(live, follower->tables->playback->status->end_time));
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event_space(event) == live->space)
			TRY(apply(follower, event, batch->checkpoint));
		else if (!event_is_memory(event))
			TRY(live_follow(live, event));
	}
	for (size_t id = 0; batch->end && id < live->owners.count; id++) {
		if (live->owners.items[id])
			TRY(write_owned(follower, live->owners.items[id]));
	}
	return NULL;
}

struct error *blocks_consume(struct tables *tables, const struct event_batch *batch)
{
	for (enum space space = 0; space < SPACE_COUNT; space++) {
		if (tables->playback->header->sources & space_source(space))
			TRY(follow(&tables->followers[space], batch));
	}
	return NULL;
}
