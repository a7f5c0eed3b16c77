/* The user stack of a thread that left the CPU unseen, read from outside while it waits. */
#pragma once

#include "bpf/off_cpu_wire.h"
#include "recorder/targets/targets.h"

/*
 * For the record of an open wait whose stack is missing. If the thread has run since, or its
 * memory cannot be read, the stack is cut after its first frame.
 */
MUST_CHECK struct error *walk_blocked_thread(struct targets *targets, struct process *process,
					     const struct wait_record *record, uint32_t *stack);
