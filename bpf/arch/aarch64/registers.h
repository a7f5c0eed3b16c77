/* The arm64 registers and calling convention, as the BPF programs see them. */
#pragma once

#include "bpf/builds.h"
#include "bpf/early_exit_wire.h"
#include "common/unwind/step.h"

/* It is the kernel's ABI up to pstate, and has gone on in this way since Linux 4.14. */
struct pt_regs {
	__u64 x[29], fp, lr, sp, pc, pstate;
	__u64 orig_x0;
	__s32 syscallno;
};

enum { PERF_CONTEXT_WORDS = __builtin_offsetof(struct pt_regs, orig_x0) / 8 };

#define INSTRUCTION_POINTER(registers) ((registers)->pc)
#define STACK_POINTER(registers) ((registers)->sp)
#define FIRST_ARGUMENT(registers) ((registers)->x[0])
#define SECOND_ARGUMENT(registers) ((registers)->x[1])
#define THIRD_ARGUMENT(registers) ((registers)->x[2])
#define FOURTH_ARGUMENT(registers) ((registers)->x[3])
#define RESULT(registers) ((registers)->x[0])

extern const volatile struct wire_settings settings;

static __always_inline __u64 unwind_code_address(__u64 word)
{
	return word & settings.code_address_mask;
}

static __always_inline __u64 entry_sp_of_returned(__u64 sp)
{
	return sp;
}

/* 0 if it cannot be read. */
static __always_inline __u64 stack_word(__u64 address)
{
	__u64 word;
	bpf_probe_read_user(&word, sizeof(word), (const void *)address);
	return word;
}

/*
 * A function saves the link register wherever it likes. The chain of frame records tells for sure
 * what is saved. Code that keeps no records has it somewhere near the top of its frame, where a
 * word that an earlier call has left may be taken for it. This is global, so that the verifier
 * goes through its loop only once.
 */
__noinline int frames_hold(__u64 sp, __u64 record, __u64 entry_sp, __u64 return_address)
{
	enum { MAX_WORDS_TRIED = 48 };

	bool has_records = record - sp < entry_sp - sp;
	if (!has_records)
		record = entry_sp - 16;
	for (int tries = 0; tries < MAX_WORDS_TRIED && record + 8 - sp < entry_sp - sp; tries++) {
		if (unwind_code_address(stack_word(record + 8)) == return_address)
			return true;
		record = has_records ? stack_word(record) : record - 8;
	}
	return false;
}

static __always_inline __u64 find_return_address(const struct pt_regs *context, __u64 entry_sp,
						 __u64 expected)
{
	if (context->sp == entry_sp)
		return unwind_code_address(context->lr);
	return frames_hold(context->sp, context->fp, entry_sp, expected) ? expected : 0;
}

static __always_inline void caller_registers(const struct pt_regs *context, __u64 entry_sp,
					     __u64 return_address,
					     struct unwind_registers *registers)
{
	*registers = (struct unwind_registers){ return_address - 1, entry_sp, context->fp, 0 };
}

/* No branch lies between such a probe and the return. */
static __always_inline bool early_exit_is_taken(const struct pt_regs *context, union early_exit way)
{
	(void)context;
	(void)way;
	return true;
}

/* The verifier allows only fixed offsets into a context, so the kernel copies the word. */
static __always_inline __u64 early_exit_result(const struct pt_regs *context, union early_exit way)
{
	__u64 value;
	bpf_probe_read_kernel(&value, sizeof(value), (const __u64 *)context + way.result);
	return value;
}

static __always_inline __u64 early_exit_entry_sp(const struct pt_regs *context,
						 union early_exit way)
{
	return context->sp + way.frame_words * 8ULL;
}

static __always_inline __u64 probed_return_address(const struct pt_regs *context,
						   union early_exit way)
{
	return unwind_code_address(way.lr_word ? stack_word(context->sp + (way.lr_word - 1) * 8ULL)
					       : context->lr);
}

static __always_inline void early_exit_restore(union early_exit way, __u64 entry_sp,
					       struct unwind_registers *registers)
{
	if (way.fp_word)
		registers->fp = stack_word(entry_sp + (way.fp_word - 1LL - way.frame_words) * 8);
}

static __always_inline bool is_in_user_mode(const struct pt_regs *context)
{
	enum { EXCEPTION_LEVEL = 0xc };

	return !(context->pstate & EXCEPTION_LEVEL);
}

static __always_inline void interrupted_registers(const struct pt_regs *context,
						  struct unwind_registers *registers)
{
	*registers =
		(struct unwind_registers){ context->pc, context->sp, context->fp, context->lr };
}

static __always_inline void read_user_registers(struct unwind_thread *thread, struct pt_regs *room)
{
	(void)room;
	bpf_probe_read_kernel(thread->registers, sizeof(thread->registers),
			      saved_registers(current_task()));
}

/*
 * Returns whether the task is just past an `svc`. An exec keeps its number, but starts the new
 * program with a link register of 0. All of pt_regs would take over half of a program's stack.
 */
static __always_inline bool read_saved_registers(struct task_struct *task,
						 struct unwind_registers *registers)
{
	const struct pt_regs *saved = saved_registers(task);
	struct {
		__u64 fp, lr, sp, pc, pstate, orig_x0;
		__s32 syscallno;
	} end;
	bpf_probe_read_kernel(&end, sizeof(end), &saved->fp);
	*registers = (struct unwind_registers){ end.pc, end.sp, end.fp, end.lr };
	return end.syscallno >= 0 && end.lr;
}

static __always_inline __s64 system_call_number(const struct pt_regs *saved)
{
	return saved->syscallno;
}

enum { MAX_INSTRUCTION_SIZE = 4 };

/* It stays the same across a probed branch or push, and changes as soon as other code runs. */
static __always_inline __u64 digest_registers(const struct pt_regs *saved)
{
	__u64 digest = 0;
#pragma unroll
	for (int index = 0; index < 29; index++)
		digest = digest * 3 + saved->x[index];
	return digest;
}

static __always_inline bool is_at_breakpoint(__u64 ip)
{
	const __u32 uprobes_brk = 0xd42000a0;
	__u32 instruction;
	bpf_probe_read_user(&instruction, sizeof(instruction), (const void *)ip);
	return instruction == uprobes_brk;
}

/* A `brk` leaves pc on itself. */
static __always_inline __u64 breakpoint_size_before(__u64 ip)
{
	(void)ip;
	return 0;
}

/*
 * The rest is about the return probes of other tools, since Reel sets none here. The trampoline is
 * one `brk`, in the first slot. It is reached with the stack pointer of the call's entry, by which
 * the kernel knows that call.
 */
enum { UPROBE_SLOT_SIZE = 4, RETURN_PROBE_SYSTEM_CALL = -1 };

static __always_inline __u64 trampoline_return_slot(__u64 offset, __u64 sp)
{
	(void)offset;
	return sp;
}

static __always_inline __u64 restored_return_address(__u64 offset, __u64 slot)
{
	(void)offset;
	(void)slot;
	return 0;
}

static __always_inline bool has_just_left_trampoline(const struct pt_regs *saved, __u64 trampoline)
{
	return saved->lr == trampoline;
}

static __always_inline void return_to(struct unwind_registers *registers, __u64 slot, __u64 address)
{
	*registers = (struct unwind_registers){ address - 1, slot, registers->fp, 0 };
}

/* libbpf ignores the suffix, and relocates this as a part of struct task_struct. */
struct task_struct___arm64 {
	struct thread_struct {
		struct {
			unsigned long tp_value;
		} RELOCATED uw;
	} RELOCATED thread;
} RELOCATED;

/*
 * A new thread has it from its clone. A main thread sets the register by itself, and the kernel
 * learns of that when the thread next leaves its CPU.
 */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	return KERNEL_FIELD((struct task_struct___arm64 *)task, thread.uw.tp_value);
}
