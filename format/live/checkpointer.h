/* Observes the live blocks of all spaces, and lists them for a checkpoint at any point. */
#pragma once

#include "format/catalog_marks.h"
#include "format/live/live.h"

struct checkpointer {
	uint64_t changes; /* rises whenever an event ends or casts doubt on a live block */
	uint64_t sample_interval;
	struct live_space spaces[SPACE_COUNT];
	/* If this is set, the threads whose latest call is a realloc that has so far only freed. */
	bool follows_reallocs;
	struct map open_reallocs;
	struct intern_table origins; /* by a block's tag: its thread, stack and label */
};

typedef VECTOR(struct event) event_vector;

/* The checkpointer must not move afterwards. */
void checkpointer_init(struct checkpointer *checkpointer, const struct catalog *catalog,
		       uint64_t sample_interval);
void checkpointer_deinit(struct checkpointer *checkpointer);

/* Takes events of every kind. */
MUST_CHECK struct error *checkpointer_apply(struct checkpointer *checkpointer,
					    const struct event *events, size_t count);

/*
 * Marks what the live blocks need, and forgets what only ended ones did. It also forgets the images
 * that have no marked thread by now, so the threads that may yet have events must be marked before.
 */
MUST_CHECK struct error *checkpointer_prune(struct checkpointer *checkpointer,
					    struct catalog_marks *marks);

/* The stack that allocated one of its live blocks. */
uint32_t checkpointer_stack(const struct checkpointer *checkpointer, const struct block *block);

/* The enum heap_call that made one of its live blocks. */
unsigned checkpointer_call(const struct checkpointer *checkpointer, const struct block *block);

/* Replaces `blocks` with an allocating event for each live block, oldest first. */
MUST_CHECK struct error *checkpointer_list(const struct checkpointer *checkpointer,
					   event_vector *blocks);
