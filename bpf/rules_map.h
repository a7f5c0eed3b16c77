/*
 * What the recorder supplies for user stacks. The maps are shared like those of shared.h, but an
 * object that walks no such stack goes without them, since older kernels bar them from probes.
 */
#pragma once

#include "bpf/shared.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 18);
	__type(key, struct wire_rule_key);
	__type(value, struct unwind_rule);
} reel_rules SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 20);
	__uint(key_size, sizeof(struct wire_code_key));
	__uint(value_size, sizeof(struct wire_code));
} reel_code SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, WIRE_MAX_PROCESSES);
	__type(key, __u32);
	__type(value, struct wire_python);
} reel_pythons SEC(".maps");
