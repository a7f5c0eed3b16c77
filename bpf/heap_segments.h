/*
 * The sizes of System V segments. Neither shmat nor shmdt is told one, so it is read from the
 * kernel's table of segments at the first, and kept for the second.
 */
#pragma once

#include "bpf/heap_wire.h"
#include "bpf/tasks.h"

enum {
	IPC_SHM_IDS = 2,
	/* An id starts with its index, which is the wider one if Linux booted with ipcmni_extend.
	 */
	IPCMNI_SHIFT = 15,
	IPCMNI_EXTEND_SHIFT = 24,
	XA_CHUNK_SHIFT = 6,
	XA_NODE_TAG = 2, /* in the two low bits of an entry that is a node */
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, struct heap_block_key);
	__type(value, __u64);
} attached_segments SEC(".maps");

/* 0 unless the segment at this index of the XArray has this id. */
static __noinline __u64 segment_size_at(void *entry, __u32 index, int id)
{
	for (int level = 0; level < IPCMNI_EXTEND_SHIFT / XA_CHUNK_SHIFT; level++) {
		if (((__u64)entry & 3) != XA_NODE_TAG)
			break;
		struct xa_node *node = entry - XA_NODE_TAG;
		void **slots = (void *)node + bpf_core_field_offset(node->slots);
		__u32 slot = (index >> BPF_CORE_READ(node, shift)) % (1 << XA_CHUNK_SHIFT);
		bpf_probe_read_kernel(&entry, sizeof(entry), &slots[slot]);
	}
	struct shmid_kernel *segment = entry;
	return BPF_CORE_READ(segment, shm_perm.id) == id ? BPF_CORE_READ(segment, shm_segsz) : 0;
}

/*
 * A segment stays in the table while it is attached, even once it is removed. The size of its
 * mapping would do too, but bpf_find_vma fails whenever another thread holds the mmap lock.
 */
static __always_inline __u64 segment_size(struct task_struct *task, int id)
{
	if (!bpf_core_type_exists(struct shmid_kernel))
		return 0;
	void *root = BPF_CORE_READ(task, nsproxy, ipc_ns, ids[IPC_SHM_IDS].ipcs_idr.idr_rt.xa_head);
	return segment_size_at(root, id & ((1 << IPCMNI_SHIFT) - 1), id)
		       ?: segment_size_at(root, id & ((1 << IPCMNI_EXTEND_SHIFT) - 1), id);
}

/* Returns the size of a segment that has just been attached, or 0 if it cannot be followed. */
static __noinline __u64 follow_segment(int id, __u64 address)
{
	struct task_struct *task = current_task();
	struct heap_block_key key = { address, task_pid(task) };
	__u64 size = segment_size(task, id);
	return size && bpf_map_update_elem(&attached_segments, &key, &size, BPF_ANY) == 0 ? size
											  : 0;
}

/* Returns its size, or 0 if it is unknown. Ask before the shmdt, or the address may be reused. */
static __noinline __u64 unfollow_segment(__u64 address)
{
	struct heap_block_key key = { address, task_pid(current_task()) };
	const __u64 *known = bpf_map_lookup_elem(&attached_segments, &key);
	if (!known)
		return 0;
	__u64 size = *known;
	bpf_map_delete_elem(&attached_segments, &key);
	return size;
}
