/*
 * Undoes what uprobes do to a thread's addresses. A return probe swaps a return address for that of
 * a trampoline, and a probed instruction runs as a copy. Both lie in one page of the process.
 */
#pragma once

#include "bpf/shared.h"

/* The kernel nests no more return probes than this. */
enum { MAX_RETURN_PROBES = 64 };

/* The trampoline's address, which starts that page, or 0. */
static __always_inline __u64 uprobe_page(void)
{
	struct task_struct *task = current_task();
	return KERNEL_FIELD(task, mm, uprobes_state.xol_area, vaddr);
}

static __always_inline struct return_instance *innermost_return_probe(void)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	return BPF_CORE_READ(task, utask, return_instances);
}

struct return_search {
	struct return_instance *next;
	__u64 slot;
};

static long find_return_probe(__u32 index, struct return_search *search)
{
	(void)index;
	struct return_instance *probe = search->next;
	if (!probe || BPF_CORE_READ(probe, stack) == search->slot)
		return 1;
	search->next = BPF_CORE_READ(probe, next);
	return 0;
}

/* The return address that a probe took from this place on the stack, or 0. */
VERIFIED_ONCE __u64 swapped_return_address(__u64 slot)
{
	struct return_search search = { innermost_return_probe(), slot };
	REPEAT_UP_TO(MAX_RETURN_PROBES, MAX_RETURN_PROBES, find_return_probe, &search);
	struct return_instance *probe = search.next;
	return BPF_CORE_READ(probe, orig_ret_vaddr);
}

/* Moves the registers of an interrupted thread to where it would be without probes. */
static __always_inline void leave_uprobe_detour(struct unwind_registers *registers, bool in_kernel)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct uprobe_task *state = BPF_CORE_READ(task, utask);
	if (!state)
		return;
	__u64 offset = registers->ip - uprobe_page();
	if (offset >= settings.page_size) {
		if (in_kernel)
			registers->ip -= breakpoint_size_before(registers->ip);
	} else if (offset >= UPROBE_SLOT_SIZE) {
		registers->ip += BPF_CORE_READ(state, vaddr) - BPF_CORE_READ(state, xol_vaddr);
	} else {
		__u64 slot = trampoline_return_slot(offset, registers->sp);
		__u64 address =
			swapped_return_address(slot) ?: restored_return_address(offset, slot);
		if (!address) {
			slot = entry_sp_of_returned(registers->sp);
			address = swapped_return_address(slot);
		}
		if (address)
			return_to(registers, slot, address);
	}
}
