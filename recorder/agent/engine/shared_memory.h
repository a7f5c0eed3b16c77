/*
 * The memory file that a process image shares with the recorder. The file is large and sparse. Only
 * its beginning is mapped at first, and the rest as the rings need it and there is room.
 */
#pragma once

#include "recorder/agent/engine/session.h"
#include "recorder/agent/ring/producer.h"

extern HIDDEN struct ring_pool ring_pool;

/*
 * Makes the file and sets `session.memory` and the pool, in a child at its parent's addresses.
 * Returns a descriptor or a negated errno value.
 */
long shared_memory_create(void);

/*
 * The same for memory that the recorder has provided, of which the first page is mapped. `limit` is
 * what has kept it small, if anything. Returns 0 or a negated errno value.
 */
long shared_memory_adopt(const void *page, uint32_t block_count, enum limit limit);

/* Maps what a few threads will need, before a seccomp filter makes that impossible. */
void shared_memory_provide(void);

/* Tells the recorder which limit keeps the agent from growing, so that it can give advice. */
void shared_memory_tell_limit(void);
