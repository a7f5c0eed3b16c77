/* The x86-64 registers and calling convention, as the BPF programs see them. */
#pragma once

#include "bpf/builds.h"
#include "bpf/early_exit_wire.h"
#include "common/unwind/step.h"

/* Part of the kernel's ABI, so it needs no relocation. */
struct pt_regs {
	__u64 r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	__u64 orig_ax, ip, cs, flags, sp, ss;
};

enum { PERF_CONTEXT_WORDS = sizeof(struct pt_regs) / 8 };

#define INSTRUCTION_POINTER(registers) ((registers)->ip)
#define STACK_POINTER(registers) ((registers)->sp)
#define FIRST_ARGUMENT(registers) ((registers)->di)
#define SECOND_ARGUMENT(registers) ((registers)->si)
#define THIRD_ARGUMENT(registers) ((registers)->dx)
#define FOURTH_ARGUMENT(registers) ((registers)->cx)
#define RESULT(registers) ((registers)->ax)

/* The stack pointer at a function's entry, given the one just after it has returned. */
static __always_inline __u64 entry_sp_of_returned(__u64 sp)
{
	return sp - 8;
}

/* The return address of a call that was entered with this stack pointer, or 0. */
static __always_inline __u64 return_address_at(__u64 entry_sp)
{
	__u64 address;
	bpf_probe_read_user(&address, sizeof(address), (const void *)entry_sp);
	return address;
}

/* It has one place, so there is nothing to search for. */
static __always_inline __u64 find_return_address(const struct pt_regs *context, __u64 entry_sp,
						 __u64 expected)
{
	(void)context;
	(void)expected;
	return return_address_at(entry_sp);
}

/* The caller's registers, at a function's entry or exit. */
static __always_inline void caller_registers(const struct pt_regs *context, __u64 entry_sp,
					     __u64 return_address,
					     struct unwind_registers *registers)
{
	registers->ip = return_address - 1;
	registers->sp = entry_sp + 8;
	registers->fp = context->bp;
	registers->bx = context->bx;
}

/* Whether the probed branch is about to lead to the function's return. */
static __always_inline bool early_exit_is_taken(const struct pt_regs *context, union early_exit way)
{
	__u64 flags = context->flags;
	__u64 carry = flags & 1;
	__u64 parity = flags >> 2 & 1;
	__u64 zero = flags >> 6 & 1;
	__u64 sign = flags >> 7 & 1;
	__u64 overflow = flags >> 11 & 1;
	__u64 less = sign ^ overflow;
	/* This has a bit for each even condition. The odd one after it is its opposite. */
	__u64 holding = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
			parity << 5 | less << 6 | (less | zero) << 7;
	_Static_assert(EARLY_EXIT_ALWAYS == 2 * 8, "it reads as a condition that never holds");
	return !((holding >> way.condition / 2 ^ way.condition) & 1);
}

/* The verifier allows only fixed offsets into a context, so the kernel copies the word. */
static __always_inline __u64 early_exit_result(const struct pt_regs *context, union early_exit way)
{
	/* From the right, each digit is the place in pt_regs of ax, cx, dx, bx, sp, bp and so on.
	 */
	const __u64 places = 0x01236789ed405cba;
	__u64 value;
	bpf_probe_read_kernel(&value, sizeof(value),
			      (const __u64 *)context + (places >> way.result * 4 & 15));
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
	return return_address_at(early_exit_entry_sp(context, way));
}

/* Corrects what caller_registers gave, for the registers that are yet to be restored. */
static __always_inline void early_exit_restore(union early_exit way, __u64 entry_sp,
					       struct unwind_registers *registers)
{
	const __u64 *top = (const __u64 *)entry_sp;
	if (way.fp_slot)
		bpf_probe_read_user(&registers->fp, sizeof(registers->fp), top - way.fp_slot);
	if (way.bx_slot)
		bpf_probe_read_user(&registers->bx, sizeof(registers->bx), top - way.bx_slot);
}

static __always_inline bool is_in_user_mode(const struct pt_regs *context)
{
	return context->cs & 3;
}

static __always_inline void interrupted_registers(const struct pt_regs *context,
						  struct unwind_registers *registers)
{
	registers->ip = context->ip;
	registers->sp = context->sp;
	registers->fp = context->bp;
	registers->bx = context->bx;
}

/* The registers with which the current thread has left user space. `room` may be overwritten. */
static __always_inline void read_user_registers(struct unwind_thread *thread, struct pt_regs *room)
{
	const struct pt_regs *saved = saved_registers(current_task());
	if (LEGACY) {
		bpf_probe_read_kernel(room, sizeof(*room), saved);
		saved = room;
	}
	__u64 *registers = thread->registers;
	registers[UNWIND_BASE_R8] = saved->r8;
	registers[UNWIND_BASE_R9] = saved->r9;
	registers[UNWIND_BASE_R10] = saved->r10;
	registers[UNWIND_BASE_R11] = saved->r11;
	registers[UNWIND_BASE_R12] = saved->r12;
	registers[UNWIND_BASE_R13] = saved->r13;
	registers[UNWIND_BASE_R14] = saved->r14;
	registers[UNWIND_BASE_R15] = saved->r15;
	registers[UNWIND_BASE_DI] = saved->di;
	registers[UNWIND_BASE_SI] = saved->si;
	registers[UNWIND_BASE_FP] = saved->bp;
	registers[UNWIND_BASE_BX] = saved->bx;
	registers[UNWIND_BASE_DX] = saved->dx;
	registers[UNWIND_BASE_AX] = saved->ax;
	registers[UNWIND_BASE_CX] = saved->cx;
	registers[UNWIND_BASE_SP] = saved->sp;
	registers[UNWIND_BASE_IP] = saved->ip;
}

/* Returns whether the task entered the kernel by `syscall`, which leaves its return address in cx.
 */
static __always_inline bool read_saved_registers(struct task_struct *task,
						 struct unwind_registers *registers)
{
	struct pt_regs saved;
	bpf_probe_read_kernel(&saved, sizeof(saved), saved_registers(task));
	interrupted_registers(&saved, registers);
	return (__s64)saved.orig_ax >= 0 && saved.cx == saved.ip;
}

/* Negative if the thread has entered the kernel in another way. */
static __always_inline __s64 system_call_number(const struct pt_regs *saved)
{
	return (__s64)saved->orig_ax;
}

/* Since Linux 6.11 the trampoline of return probes makes this call. */
enum { RETURN_PROBE_SYSTEM_CALL = 335 };

enum { MAX_INSTRUCTION_SIZE = 15 };

/* It stays the same across a probe that the kernel emulates, and changes as soon as code runs. */
static __always_inline __u64 digest_registers(const struct pt_regs *saved)
{
	__u64 volatiles = saved->ax + saved->cx * 3 + saved->dx * 5 + saved->si * 7 +
			  saved->di * 9 + saved->r8 * 11 + saved->r9 * 13 + saved->r10 * 15 +
			  saved->r11 * 17;
	return volatiles + saved->bx * 19 + saved->bp * 21 + saved->r12 * 23 + saved->r13 * 25 +
	       saved->r14 * 27 + saved->r15 * 29;
}

/* Whether ip is on an int3 or just past one, as it is while the kernel looks for the uprobe. */
static __always_inline bool is_at_breakpoint(__u64 ip)
{
	__u8 bytes[2];
	bpf_probe_read_user(bytes, sizeof(bytes), (const void *)(ip - 1));
	return bytes[0] == 0xcc || bytes[1] == 0xcc;
}

/* Moves on to the caller whose return address belongs at this place on the stack. */
static __always_inline void return_to(struct unwind_registers *registers, __u64 slot, __u64 address)
{
	registers->ip = address - 1;
	registers->sp = slot + 8;
}

/*
 * 1 if ip is just past a uprobe's int3, as it is until the kernel has handled the trap. Linkers pad
 * between functions with int3 too, so one before an aligned address does not count.
 */
static __always_inline __u64 breakpoint_size_before(__u64 ip)
{
	__u8 byte;
	bpf_probe_read_user(&byte, 1, (const void *)(ip - 1));
	return byte == 0xcc && ip % 16;
}

/* The kernel's page for uprobes has the trampoline in its first slot, and copies in the rest. */
enum { UPROBE_SLOT_SIZE = 128 };

/*
 * Where the swapped return address was, for a thread that is at this offset in the trampoline.
 *
 * The trampoline of return probes is an int3, or else: push ax, cx and r11; a system call, which
 * ends at offset 13 and has put the return address in place of ax; pop r11 and cx; ret.
 */
static __always_inline __u64 trampoline_return_slot(__u64 offset, __u64 sp)
{
	if (offset <= 2)
		return sp - 8 + offset * 8;
	return offset < 15 ? sp + 16 : sp + (16 - offset) * 8;
}

static __always_inline __u64 restored_return_address(__u64 offset, __u64 slot)
{
	return offset >= 13 ? return_address_at(slot) : 0;
}

/* The slot of the return address still has the trampoline's, or the ax that it has pushed there. */
static __always_inline bool has_just_left_trampoline(const struct pt_regs *saved, __u64 trampoline)
{
	__u64 word = return_address_at(entry_sp_of_returned(saved->sp));
	return word == trampoline || word == saved->ax;
}

/* libbpf ignores the suffix, and relocates this as a part of struct task_struct. */
struct task_struct___x86 {
	struct thread_struct {
		unsigned long fsbase;
	} RELOCATED thread;
} RELOCATED;

/* A threading library puts a thread's control block just above its stack. */
static __always_inline __u64 thread_pointer(struct task_struct *task)
{
	return KERNEL_FIELD((struct task_struct___x86 *)task, thread.fsbase);
}
