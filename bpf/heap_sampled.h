/* The heap blocks that sampling has kept. Only their frees are sent. */
#pragma once

#include "bpf/heap_wire.h"
#include "bpf/tasks.h"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct heap_block_key);
	__type(value, __u8);
} sampled_blocks SEC(".maps");

static __always_inline bool follow_block(__u64 address)
{
	struct heap_block_key key = { address, task_pid(current_task()) };
	__u8 nothing = 0;
	return bpf_map_update_elem(&sampled_blocks, &key, &nothing, BPF_ANY) == 0;
}

/* Whether the block's free is to be sent. Ask before the free, or the address may be reused. */
static __always_inline bool unfollow_block(__u64 address)
{
	if (!settings.sample_interval)
		return true;
	struct heap_block_key key = { address, task_pid(current_task()) };
	if (!bpf_map_lookup_elem(&sampled_blocks, &key))
		return false;
	bpf_map_delete_elem(&sampled_blocks, &key);
	return true;
}
