/*
 * What the agent needs of the architecture that is being built for: the loader's name, the page
 * size, raw system calls, the cycle counter, and the caller's registers at a hook.
 */
#pragma once

#ifdef __x86_64__
#include "recorder/agent/arch/x86_64/machine.h"
#else
#error "the recorder supports x86-64 only; configure with -DREEL_RECORDER=OFF"
#endif

/*
 * Returns a negated errno value on failure. Unlike libc's functions, it leaves errno alone, is no
 * cancellation point, and cannot be taken over by another library.
 */
#define SYSTEM_CALL(name, ...) SYSTEM_CALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define SYSTEM_CALL_PADDED(number, a, b, c, d, e, f, ...)                                          \
	system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define ADD(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_ACQ_REL)
#define REPLACE(place, old, value) __sync_bool_compare_and_swap(&(place), old, value)
