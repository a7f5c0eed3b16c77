/*
 * Makes events of what the programs report: it gives each wait the stack of its thread's departure,
 * and keeps the waits that are open. Times are the recorder's clock.
 */
#pragma once

#include "bpf/off_cpu_wire.h"
#include "recorder/pipeline/pipeline.h"

/* A wait that is open for this long gets an EVENT_WAITING. */
#define SHORTEST_ANNOUNCED_WAIT (10 * MILLISECOND)

/* A record whose stacks have been named. */
struct wait_report {
	uint64_t time;
	uint64_t arrival; /* set by waits_add */
	uint64_t task;
	struct wire_wait wait; /* a departure has only `departed_at` */
	uint64_t weight;
	uint32_t thread;
	uint32_t user_stack;
	uint32_t kernel_stack;
	uint8_t kind; /* enum off_cpu_record_kind */
	bool has_user_stack;
};

struct waits {
	struct pipeline *pipeline;
	uint64_t stopped_at; /* UINT64_MAX until then; waits are cut off there */

	/* The rest is private. */
	uint32_t run_queue; /* a frame, as is the next */
	uint32_t unknown_kernel_stack;
	VECTOR(struct wait_report) reports;
	uint64_t arrivals;
	struct map threads; /* by task */
};

MUST_CHECK struct error *waits_init(struct waits *waits, struct pipeline *pipeline);
void waits_deinit(struct waits *waits);
void waits_mark_rows(const struct waits *waits, struct catalog_marks *marks);

/* Perf buffers give a thread's records out of order, so they are kept until waits_settle. */
MUST_CHECK struct error *waits_add(struct waits *waits, struct wait_report report);

/* Turns the reports up to `time` into events. All earlier ones must have been added. */
MUST_CHECK struct error *waits_settle(struct waits *waits, uint64_t time);

/* Writes the open waits, as far as they had come at `stopped_at`. */
MUST_CHECK struct error *waits_end_open(struct waits *waits);
