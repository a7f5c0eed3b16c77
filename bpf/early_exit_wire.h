/*
 * How a probe shortly before a function's return finds what it would have found at the return.
 *
 * An architecture supplies union early_exit. Code outside arch/ only passes its `bits` on, which
 * are 0 for a probe that stands at the entry or at an exit itself.
 */
#pragma once

#include "bpf/wire.h"

enum { EARLY_EXIT_BITS = 29 };

#if defined(__x86_64__) || defined(REEL_ARCH_x86_64)
#include "bpf/arch/x86_64/early_exit.h"
#elif defined(__aarch64__) || defined(REEL_ARCH_aarch64)
#include "bpf/arch/aarch64/early_exit.h"
#endif
