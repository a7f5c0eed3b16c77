/*
 * Threads that decode chunks ahead of the one thread that uses their events.
 *
 * Two chunks are under way, each only a few blocks ahead, which is enough while the user is the
 * slower side. If it keeps having to wait, further threads each decode a whole chunk in advance.
 */
#pragma once

#include "format/event_decoder.h"

/* About the most that a thread beyond the second adds to the memory. */
enum { DECODER_THREAD_MEMORY = 64 << 20 };

struct decoder_pool;
struct decoder_job;

/* Threads are started as they are needed. All jobs must end before the pool does. */
MUST_CHECK struct error *decoder_pool_create(unsigned most_threads, struct decoder_pool **pool);
void decoder_pool_destroy(struct decoder_pool *pool);

/* Whether another job could start now. */
bool decoder_pool_has_room(const struct decoder_pool *pool);

/* Returns NULL if no thread can be had. What `coded` points to must last as long as the job. */
struct decoder_job *decoder_pool_add(struct decoder_pool *pool, const struct coded_events *coded);

/*
 * Waits for the next block of the oldest job, which lasts until the next call. Fails as
 * event_decoder_begin does.
 */
MUST_CHECK struct error *decoder_job_take(struct decoder_job *job, struct event_block **block);

/* Jobs end in the order in which they were added, whether or not their blocks were taken. */
void decoder_job_end(struct decoder_job *job);
