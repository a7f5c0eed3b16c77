/*
 * What the agent needs of the architecture that is being built for. Its machine.h supplies:
 * - the names of its loaders, its first glibc and its clock, and its numbers in ELF and seccomp;
 * - its smallest page, the unit in which memory is readable or not, and its largest, to which
 *   static variables and shared layouts are aligned;
 * - raw system calls, the thread pointer, a counter of about 3 GHz, and the copying and filling of
 *   bytes;
 * - struct frame_record, which OWN_FRAME makes of a hook's own frame, and the registers at a hook.
 * Beside it, versions.map has the symbol versions of its glibc.
 */
#pragma once

#include <unistd.h>

#if defined(__x86_64__)
#include "recorder/agent/arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "recorder/agent/arch/aarch64/machine.h"
#else
#error "the recorder supports x86-64 and arm64; configure with -DREEL_RECORDER=OFF"
#endif

/* A host without a C library defines getpagesize itself. */
static inline size_t page_size(void)
{
	return MACHINE_SMALLEST_PAGE == MACHINE_LARGEST_PAGE ? MACHINE_SMALLEST_PAGE
							     : getpagesize();
}

/*
 * Returns a negated errno value on failure. Unlike libc's functions, it leaves errno alone, is no
 * cancellation point, and cannot be taken over by another library.
 */
#define SYSTEM_CALL(name, ...) SYSTEM_CALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/*
 * A load that only acquires could pass an earlier sequentially consistent store, where arm64 code
 * is built to use LDAPR. A thread that frees something and then looks for waiters must not let it.
 */
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_ACQ_REL)
#define REPLACE(place, old, value) __sync_bool_compare_and_swap(&(place), old, value)

static inline void raise_to(uint32_t *count, uint32_t least)
{
	for (uint32_t known; (known = LOAD(*count)) < least;)
		REPLACE(*count, known, least);
}
