/* Switches a source's uprobes on and off for each process. Every source has its own map. */
#pragma once

#include "bpf/tasks.h"

/*
 * A generation is one set of a process's probes, and each probe has its number in its cookie. This
 * map gives the generation that counts, by pid, so one update switches a whole set on at once.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, __u32);
	__type(value, __u32);
} generations SEC(".maps");

static __always_inline bool generation_counts(struct task_struct *task, __u32 generation)
{
	__u32 pid = task_pid(task);
	__u32 *current = bpf_map_lookup_elem(&generations, &pid);
	return current && *current == generation;
}
