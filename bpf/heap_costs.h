/* Counts the hits of the heap's probes, and tells which samples of a target's time fall in them. */
#pragma once

#include "bpf/heap_wire.h"
#include "bpf/registers.h"
#include "bpf/uprobe_detours.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct heap_costs);
} costs SEC(".maps");

static __always_inline struct heap_costs *own_costs(void)
{
	__u32 zero = 0;
	return bpf_map_lookup_elem(&costs, &zero);
}

static __always_inline void count_hit(const struct pt_regs *context)
{
	struct heap_costs *sums = own_costs();
	if (!sums)
		return;
	sums->hits++;
	sums->last_ip = INSTRUCTION_POINTER(context);
	sums->last_digest = digest_registers(context);
	if (LEGACY)
		sums->program_began_at = bpf_ktime_get_ns();
}

static __always_inline int end_hit(void)
{
	struct heap_costs *sums = LEGACY ? own_costs() : 0;
	if (sums && sums->program_began_at) {
		sums->time_in_programs += bpf_ktime_get_ns() - sums->program_began_at;
		sums->program_began_at = 0;
	}
	return 0;
}

/*
 * Judges by a thread's user registers, wherever the sample has interrupted it. An interrupt that
 * comes due while the kernel returns from a probe is taken in user mode, and belongs to the probe.
 */
static __always_inline bool is_in_probe(const struct heap_costs *sums, const struct pt_regs *saved,
					bool in_kernel)
{
	__u64 ip = INSTRUCTION_POINTER(saved);
	if (ip - uprobe_page() < settings.page_size)
		return true;
	if (in_kernel && system_call_number(saved) >= 0)
		return system_call_number(saved) == RETURN_PROBE_SYSTEM_CALL;
	if (digest_registers(saved) == sums->last_digest)
		return true;
	if (!in_kernel)
		return false;
	/* What is left is a probe before its program has run, or after its single step. */
	return is_at_breakpoint(ip) || has_just_left_trampoline(saved, uprobe_page()) ||
	       ip - sums->last_ip <= MAX_INSTRUCTION_SIZE;
}

/* The context begins with the interrupted registers. */
SEC("perf_event")
int heap_cost_sample(const struct pt_regs *context)
{
	struct heap_costs *sums = own_costs();
	if (!sums || sums->program_began_at)
		return 0;
	struct task_struct *task = current_task();
	struct pt_regs saved;
	bpf_probe_read_kernel(&saved, sizeof(saved), saved_registers(task));
	bool in_kernel = !is_in_user_mode(context);
	__u64 switches = KERNEL_FIELD(task, nvcsw) + KERNEL_FIELD(task, nivcsw);
	sums->samples++;
	if (is_in_probe(sums, &saved, in_kernel))
		sums->samples_in_probes++;
	else if (in_kernel && switches != sums->last_switches)
		sums->samples_after_switch++;
	sums->last_switches = switches;
	return 0;
}
