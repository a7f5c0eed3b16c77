/* Writes on a thread of its own, so that a slow disk or pipe does not hold up the loop. */
#pragma once

#include <stdint.h>

#include "common/error.h"

/* Adding waits while more bytes than this are queued. */
enum { WRITE_QUEUE_CAPACITY = 24 << 20 };

struct write_queue;

MUST_CHECK struct error *write_queue_create(struct write_queue **queue);

/* Drops what has not been written. */
void write_queue_destroy(struct write_queue *queue);

/*
 * Copies the bytes. It waits only when much is queued, and a signal to stop ends that wait with an
 * error. The failure of an earlier write is reported here too, by its error number.
 */
MUST_CHECK struct error *write_queue_add(struct write_queue *queue, int descriptor,
					 const void *bytes, size_t size);

/* The same for a span of a file. The caller may close and remove that at once. */
MUST_CHECK struct error *write_queue_copy(struct write_queue *queue, int descriptor, int source,
					  uint64_t offset, uint64_t size);

/* How many bytes are still to be written; 0 after a failure, since nothing waits then. */
size_t write_queue_backlog(struct write_queue *queue);

/* Waits until all is written. A signal to stop ends this wait too, if the output has stalled. */
MUST_CHECK struct error *write_queue_drain(struct write_queue *queue);
