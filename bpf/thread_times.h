/*
 * How each traced thread spends its time. The programs that follow waits keep this map, and the
 * sampling program reads it. The lifecycle object creates it, and it stays empty without the
 * former.
 */
#pragma once

#include "bpf/off_cpu_wire.h"
#include "bpf/shared.h"

/* Task storage would allocate under the run queue's lock, so this map has its memory beforehand. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__type(key, __u64);
	__type(value, struct off_cpu_thread);
} reel_threads SEC(".maps");

static __always_inline struct off_cpu_thread *find_thread(struct task_struct *task)
{
	__u64 key = (__u64)task;
	return bpf_map_lookup_elem(&reel_threads, &key);
}
