/*
 * The writers of a process, one for each ring. They are pooled, so memory follows the threads that
 * live, and not all that ever did.
 *
 * A thread borrows a writer for each of its first events, and then keeps one until it exits. Some
 * writers are never kept: threads take turns with those when there are more threads than rings, or
 * no room for further writers.
 */
#pragma once

#include "recorder/agent/engine/writer.h"

/* Waits its turn if all are taken. On failure it returns NULL and sets `loss_cause`. */
struct writer *writer_pool_take(struct thread *thread);

void writer_pool_put(struct writer *writer);

/* Whether a thread may keep this writer between its events. */
bool writer_may_be_kept(const struct writer *writer);
