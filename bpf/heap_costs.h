/* Measures what the heap's probes cost the target, for the recorder's warning. */
#pragma once

#include "bpf/heap_wire.h"
#include "bpf/shared.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct heap_costs);
} costs SEC(".maps");

/* Calls are picked by a hash, so that the choice cannot fall in step with a loop in the target. */
static __always_inline bool is_timed(__u64 call_number)
{
	return call_number * 0x9e3779b97f4a7c15 > ~0ULL - ~0ULL / HEAP_TIMING_INTERVAL;
}

static __always_inline struct heap_costs *count_hit(void)
{
	__u32 zero = 0;
	struct heap_costs *sums = bpf_map_lookup_elem(&costs, &zero);
	if (sums)
		sums->hits++;
	return sums;
}

/* A call of more nanoseconds than this has waited for something other than probes. */
enum { LONGEST_TIMED_CALL = 30000 };

/* `returned_at` is the time of the call's record, or 0 if it has none. */
static __always_inline void time_call(struct heap_costs *sums, __u64 entered_at, __u64 returned_at)
{
	if (!sums)
		return;
	__u64 now = bpf_ktime_get_ns();
	returned_at = returned_at ?: now;
	if (now - entered_at > LONGEST_TIMED_CALL)
		return;
	sums->timed_calls++;
	sums->in_calls += returned_at - entered_at;
	sums->in_sending += now - returned_at;
}
