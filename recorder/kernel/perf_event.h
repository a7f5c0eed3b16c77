/* Opening perf events, and reading the rings that they write to. */
#pragma once

#include <linux/perf_event.h>

#include "common/buffer.h"
#include "common/vector.h"

/* Returns a descriptor that closes on exec, or -1 with errno set. It fills in the size. */
int perf_event_open(struct perf_event_attr *attributes, int tid, int cpu, unsigned long flags);

/* The sysctl kernel.perf_event_NAME, or UINT64_MAX if it cannot be read. */
uint64_t perf_event_limit(const char *name);

typedef VECTOR(int) cpu_vector;

MUST_CHECK struct error *list_online_cpus(cpu_vector *cpus);

struct perf_ring {
	int descriptor;
	int cpu;
	struct perf_event_mmap_page *control;
};

/* Opens an event on the calling thread and maps its ring, whose size is a power of two. */
MUST_CHECK struct error *perf_ring_init(struct perf_ring *ring, struct perf_event_attr *attributes,
					int cpu, size_t size);
void perf_ring_deinit(struct perf_ring *ring);

/* Appends a copy of the next record, if there is one, and leaves it in the ring. */
bool perf_ring_peek(const struct perf_ring *ring, struct buffer *records);
void perf_ring_skip(struct perf_ring *ring, size_t size);

/* Whether a record may have found no room. PERF_RECORD_LOST comes only once another fits. */
bool perf_ring_is_full(const struct perf_ring *ring);
