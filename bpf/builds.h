/*
 * What differs between the two builds of a source's programs.
 *
 * The fast build takes Linux 6.1. With LEGACY, the same programs use only what 5.10 has:
 * - a task is a plain number, and a helper reads its members;
 * - loops are loops, around a global function that the verifier checks only once;
 * - the only atomic instruction is an addition without a result;
 * - records go through the ring, since a global function cannot be given the context that a perf
 *   buffer needs;
 * - the recorder has every hash map allocated beforehand, and may have to emulate cookies.
 *
 * Both builds must have the same maps, programs and variables, as they share one skeleton.
 */
#pragma once

#include "bpf/kernel_types.h"

/* A copy through a helper is a plain number in the verifier's eyes, which allows arithmetic. */
static __always_inline __u64 as_number(const void *pointer)
{
	__u64 number;
	bpf_probe_read_kernel(&number, sizeof(number), (const void *)&pointer);
	return number;
}

#if LEGACY

/* KERNEL_FIELD(task, mm, exec_vm) is task->mm->exec_vm, or 0 if a pointer on the way is NULL. */
#define KERNEL_FIELD BPF_CORE_READ

/* For a function that takes and returns only numbers, and is too much to verify at every call. */
#define VERIFIED_ONCE __noinline

/* Loops take more frames here, and each takes at least 32 of the stack's 512 bytes. */
#define FAST_NOINLINE __always_inline

/* Like bpf_loop, for a short body and a count that is cut at the constant `most`. */
#define REPEAT_UP_TO(most, count, body, state)                                                     \
	_Pragma("nounroll") for (__u64 round = 0;                                                  \
				 round < (most) && round < (count) && !body(round, state);         \
				 round++)

static __always_inline struct task_struct *current_task(void)
{
	return (struct task_struct *)bpf_get_current_task();
}

/* Where the registers lie within a kernel stack: at its end, on a kernel that cannot be asked. */
static __always_inline __u64 saved_registers_offset(void)
{
	enum { USUAL_STACK_SIZE = 16 << 10 };

	struct task_struct *task = current_task();
	if (bpf_core_enum_value_exists(enum bpf_func_id, BPF_FUNC_task_pt_regs))
		return as_number((const void *)bpf_task_pt_regs(bpf_get_current_task_btf())) -
		       (__u64)BPF_CORE_READ(task, stack);
	__u64 size = USUAL_STACK_SIZE;
	if (bpf_core_field_exists(task->stack_vm_area)) {
		/* The area's size includes a guard page. */
		struct vm_struct *area = BPF_CORE_READ(task, stack_vm_area);
		size = BPF_CORE_READ(area, size);
		size -= size / (BPF_CORE_READ(area, nr_pages) + 1);
	}
	return size - bpf_core_type_size(struct pt_regs);
}

/* The registers with which the task has left user space. Only the fast build can read directly. */
static __always_inline const struct pt_regs *saved_registers(struct task_struct *task)
{
	return BPF_CORE_READ(task, stack) + saved_registers_offset();
}

#else

#define KERNEL_FIELD(object, ...) (object)->FIELD_PATH(__VA_ARGS__)
#define FIELD_PATH(first, ...) first __VA_OPT__(->SECOND_FIELD(__VA_ARGS__))
#define SECOND_FIELD(second, ...) second __VA_OPT__(->__VA_ARGS__)
#define VERIFIED_ONCE static __always_inline
#define FAST_NOINLINE __noinline
#define REPEAT_UP_TO(most, count, body, state) bpf_loop(count, body, state, 0)

static __always_inline struct task_struct *current_task(void)
{
	return bpf_get_current_task_btf();
}

static __always_inline const struct pt_regs *saved_registers(struct task_struct *task)
{
	return (const struct pt_regs *)bpf_task_pt_regs(task);
}

#endif

/*
 * Takes a lock by additions alone. Its bits of the word, under `mask`, count those who hold it or
 * are trying to, so whoever finds just its own `unit` there has it, until it subtracts that.
 */
static __always_inline bool claim(__u32 *word, __u32 unit, __u32 mask)
{
	if (*(volatile __u32 *)word & mask)
		return false;
	__sync_fetch_and_add(word, unit);
	if ((*(volatile __u32 *)word & mask) == unit)
		return true;
	__sync_fetch_and_add(word, -unit);
	return false;
}
