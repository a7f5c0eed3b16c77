/* The unwinder's rules, registers and step for the architecture that is being built for. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "common/unwind/arch/x86_64/step.h"
#else
#error "the recorder supports x86-64 only; configure with -DREEL_RECORDER=OFF"
#endif

/* Deeper stacks are marked as cut. */
enum { UNWIND_MAX_FRAMES = 1024 };
