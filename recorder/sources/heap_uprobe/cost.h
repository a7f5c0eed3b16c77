/*
 * Measures what the heap's probes cost the targets.
 *
 * A hit costs from under a microsecond to over ten, by the machine and the instruction. And where
 * probes take most of a target's time, the slowdown hangs on the few percent that are left, which
 * no count of hits can give. So the targets' threads are sampled, and a BPF program counts the
 * samples that fall in probes. Sampling has a cost of its own, so it comes in short spells, and in
 * between hits go by the price that the last spell found.
 */
#pragma once

#include "bpf/heap_wire.h"
#include "recorder/sources/source.h"
#include "recorder/system/descriptors.h"

/* Fill in the first four, and zero the rest. */
struct probe_meter {
	int map; /* a per-CPU array whose only entry is a struct heap_costs */
	int program; /* that takes the samples */
	const struct processes *processes;
	bool heap_is_sampled;

	/* As of the last reading: */
	uint64_t time;
	uint64_t target_time;
	struct heap_costs counts;
	uint64_t cost;

	descriptor_vector events; /* none unless the threads are being sampled */
	struct spell {
		uint64_t start_time; /* 0 before the first */
		uint64_t samples;
		uint64_t hits;
		double in_probes;
		double own_time;
	} spell; /* the sums of the latest spell of sampling */
};

/* The source's `cost` hook. */
MUST_CHECK struct error *probe_meter_read(struct probe_meter *meter, uint64_t target_time,
					  struct source_cost *cost);

/* Call it in every round. It ends a spell on time, whether or not the meter is still read. */
void probe_meter_update(struct probe_meter *meter);

void probe_meter_stop(struct probe_meter *meter);
