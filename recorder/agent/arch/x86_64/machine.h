/* System calls, the cycle counter and frames on x86-64. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "common/macros.h"
#include "common/unwind/step.h"

#define MACHINE_LOADER "/ld-linux-x86-64.so.2"
#define MACHINE_MUSL_LOADER "/ld-musl-x86_64.so.1"
#define MACHINE_FIRST_GLIBC "GLIBC_2.2.5"
#define MACHINE_GLIBC_OF_TRYJOIN "GLIBC_2.3.3"
#define MACHINE_HAS_OLD_SPAWN 1
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_X86_64
#define MACHINE_VDSO_CLOCK "__vdso_clock_gettime"
#define MACHINE_CYCLE_CLOCK "tsc"
enum { MACHINE_ELF = EM_X86_64, MACHINE_RELATIVE = R_X86_64_RELATIVE };
enum { MACHINE_SMALLEST_PAGE = 4096, MACHINE_LARGEST_PAGE = 4096 };

/* Where a thread's descriptor has its id: in musl from 1.2, in musl before that, and in glibc. */
#define MACHINE_TID_OFFSETS 0x30, 0x38, 0x2d0
enum { MACHINE_TID_SEARCH = 0 };

static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long fourth __asm__("r10") = d;
	register long fifth __asm__("r8") = e;
	register long sixth __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
			 : "rcx", "r11", "memory");
	return number;
}

/* gcc has __builtin_thread_pointer for x86-64 only from version 11 on. */
static inline uintptr_t read_thread_pointer(void)
{
	uintptr_t pointer;
	__asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

static inline uint64_t read_cycles(void)
{
	return __builtin_ia32_rdtsc();
}

/*
 * The count is above that of any such reading that this thread has come to know of. Without the
 * fence, the counter may be read before an earlier load has seen another CPU's store.
 */
static inline uint64_t read_cycles_in_order(void)
{
	__builtin_ia32_lfence();
	return read_cycles();
}

static inline void finish_earlier_instructions(void)
{
	__builtin_ia32_lfence();
}

static inline void relax(void)
{
	__builtin_ia32_pause();
}

static inline void copy_upwards(void *to, const void *from, size_t size)
{
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

static inline void fill_bytes(void *to, int byte, size_t size)
{
	__asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
}

/* Whether this code is the call of rt_sigreturn to which a signal handler returns. */
static inline bool is_signal_return(const uint8_t *code)
{
	static const uint8_t move_and_call[] = { 0x48, 0xc7, 0xc0, SYS_rt_sigreturn, 0, 0,
						 0,    0x0f, 0x05 };

	size_t same = 0;
	while (same < sizeof(move_and_call) && code[same] == move_and_call[same])
		same++;
	return same == sizeof(move_and_call);
}

/* Calls the function with the stack pointer at `top`. A profiler can still unwind through it. */
static __attribute__((naked, noinline, unused)) void
call_with_stack(void *argument UNUSED, void (*function)(void *) UNUSED, char *top UNUSED)
{
	__asm__("push %rbp\n"
		".cfi_adjust_cfa_offset 8\n"
		".cfi_rel_offset rbp, 0\n"
		"mov %rsp, %rbp\n"
		".cfi_def_cfa_register rbp\n"
		"mov %rdx, %rsp\n"
		"call *%rsi\n"
		"leave\n"
		".cfi_def_cfa rsp, 8\n"
		".cfi_restore rbp\n"
		"ret");
}

/* Stores the registers that outlast a call, as they are here. */
static ALWAYS_INLINE void capture_registers(struct unwind_thread *thread)
{
	__asm__ volatile("mov %%r12, 8 * %c1(%0)\n"
			 "mov %%r13, 8 * %c1 + 8(%0)\n"
			 "mov %%r14, 8 * %c1 + 16(%0)\n"
			 "mov %%r15, 8 * %c1 + 24(%0)\n"
			 "mov %%rbp, 8 * %c2(%0)\n"
			 "mov %%rbx, 8 * %c3(%0)\n"
			 "mov %%rsp, 8 * %c4(%0)\n"
			 "lea 0(%%rip), %%rax\n"
			 "mov %%rax, 8 * %c5(%0)"
			 :
			 : "D"(thread->registers), "i"(UNWIND_BASE_R12), "i"(UNWIND_BASE_FP),
			   "i"(UNWIND_BASE_BX), "i"(UNWIND_BASE_SP), "i"(UNWIND_BASE_IP)
			 : "rax", "memory");
}

/* What __builtin_frame_address(0) points at. */
struct frame_record {
	uint64_t caller_fp;
	uint64_t return_address;
};

#define OWN_FRAME ((const struct frame_record *)__builtin_frame_address(0))

static inline struct unwind_registers registers_of_caller(const struct frame_record *frame)
{
	return (struct unwind_registers){ .ip = frame->return_address - 1,
					  .sp = (uintptr_t)(frame + 1),
					  .fp = frame->caller_fp };
}
