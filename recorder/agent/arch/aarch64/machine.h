/* System calls, the cycle counter and frames on arm64. */
#pragma once

#include <elf.h>
#include <linux/audit.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "common/macros.h"
#include "common/unwind/step.h"

#define MACHINE_LOADER "/ld-linux-aarch64.so.1"
#define MACHINE_MUSL_LOADER "/ld-musl-aarch64.so.1"
#define MACHINE_FIRST_GLIBC "GLIBC_2.17"
#define MACHINE_GLIBC_OF_TRYJOIN MACHINE_FIRST_GLIBC
#define MACHINE_HAS_OLD_SPAWN 0
#define MACHINE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define MACHINE_VDSO_CLOCK "__kernel_clock_gettime"
#define MACHINE_CYCLE_CLOCK "arch_sys_counter"
enum { MACHINE_ELF = EM_AARCH64, MACHINE_RELATIVE = R_AARCH64_RELATIVE };
enum { MACHINE_SMALLEST_PAGE = 4096, MACHINE_LARGEST_PAGE = 64 << 10 };

/* Where a thread's id lies from its pointer in musl, and how far below that it may in glibc. */
#define MACHINE_TID_OFFSETS (-168)
enum { MACHINE_TID_SEARCH = MOST_BELOW_THREAD_POINTER };

static inline long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	register long which __asm__("x8") = number;
	register long first __asm__("x0") = a;
	register long second __asm__("x1") = b;
	register long third __asm__("x2") = c;
	register long fourth __asm__("x3") = d;
	register long fifth __asm__("x4") = e;
	register long sixth __asm__("x5") = f;
	__asm__ volatile("svc 0"
			 : "+r"(first)
			 : "r"(which), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
			 : "memory");
	return first;
}

static inline uintptr_t read_thread_pointer(void)
{
	return (uintptr_t)__builtin_thread_pointer();
}

/*
 * The counter may tick as seldom as every 40 ns. It is scaled to between 2 and 4 GHz, so that there
 * is room for the stamps of all of a thread's events before the next tick.
 */
static inline uint64_t read_cycles(void)
{
	uint64_t count;
	uint64_t frequency;
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
	__asm__("mrs %0, cntfrq_el0" : "=r"(frequency));
	return count << __builtin_clz(frequency | 1 << 20);
}

static inline void finish_earlier_instructions(void)
{
	__asm__ volatile("dsb nshld\n"
			 "isb" ::
				 : "memory");
}

/*
 * The count is above that of any such reading that this thread has come to know of. A block can
 * pass to another thread within one tick, so this waits for the next.
 */
static inline uint64_t read_cycles_in_order(void)
{
	finish_earlier_instructions();
	uint64_t before = read_cycles();
	uint64_t count = read_cycles();
	while (count == before)
		count = read_cycles();
	return count;
}

static inline void relax(void)
{
	__asm__ volatile("yield");
}

typedef uint64_t __attribute__((aligned(1), may_alias)) copied_word;

static inline void copy_upwards(void *to, const void *from, size_t size)
{
	size_t done = 0;
	for (; size - done >= sizeof(uint64_t); done += sizeof(uint64_t))
		*(copied_word *)((char *)to + done) =
			*(const copied_word *)((const char *)from + done);
	for (; done < size; done++)
		((char *)to)[done] = ((const char *)from)[done];
}

static inline void fill_bytes(void *to, int byte, size_t size)
{
	size_t done = 0;
	for (; size - done >= sizeof(uint64_t); done += sizeof(uint64_t))
		*(copied_word *)((char *)to + done) = (uint8_t)byte * 0x0101010101010101ULL;
	for (; done < size; done++)
		((char *)to)[done] = (char)byte;
}

/* Whether this code is the call of rt_sigreturn to which a signal handler returns. */
static inline bool is_signal_return(const uint8_t *code)
{
	const uint32_t *instructions = (const void *)code;
	return instructions[0] == (0xd2800008 | SYS_rt_sigreturn << 5) &&
	       instructions[1] == 0xd4000001;
}

/* Calls the function with the stack pointer at `top`. A profiler can still unwind through it. */
void call_with_stack(void *argument, void (*function)(void *), char *top);

/* Stores the registers that outlast a call, as they are here. */
static ALWAYS_INLINE void capture_registers(struct unwind_thread *thread)
{
	__asm__ volatile("stp x19, x20, [%0]\n"
			 "stp x21, x22, [%0, 16]\n"
			 "stp x23, x24, [%0, 32]\n"
			 "stp x25, x26, [%0, 48]\n"
			 "stp x27, x28, [%0, 64]\n"
			 "stp x29, x30, [%0, 80]\n"
			 "mov x16, sp\n"
			 "adr x17, .\n"
			 "stp x16, x17, [%0, 96]"
			 :
			 : "r"(&thread->registers[UNWIND_BASE_X19])
			 : "x16", "x17", "memory");
}

/* A function's own frame record can lie anywhere in its frame, so it does not tell `caller_sp`. */
struct frame_record {
	uint64_t caller_fp;
	uint64_t return_address; /* without a signature */
	uint64_t caller_sp;
};

/* clang's __builtin_dwarf_cfa gives the frame pointer. */
#ifdef __clang__
#define SP_AT_ENTRY __builtin_sponentry()
#else
#define SP_AT_ENTRY __builtin_dwarf_cfa()
#endif

/* It lasts as long as the block that it is made in. */
#define OWN_FRAME                                                                                  \
	(&(const struct frame_record){ *(const uint64_t *)__builtin_frame_address(0),              \
				       (uintptr_t)__builtin_return_address(0),                     \
				       (uintptr_t)SP_AT_ENTRY })

static inline struct unwind_registers registers_of_caller(const struct frame_record *frame)
{
	return (struct unwind_registers){ .ip = frame->return_address - 1,
					  .sp = frame->caller_sp,
					  .fp = frame->caller_fp };
}
