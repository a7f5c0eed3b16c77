/*
 * The unwind rules that the recorder supplies. The map is shared like those of shared.h, but an
 * object that walks no user stack goes without it, since older kernels bar it from probes.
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
