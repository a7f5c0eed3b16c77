/*
 * The registers and calling convention of the architecture that the programs are built for.
 *
 * An architecture supplies struct pt_regs and its accessors, PAGE_SIZE, and the functions of
 * arch/x86_64/registers.h. The programs assume that a return address has a place on the stack from
 * a function's entry on, and know a call by that place; a link register would not give them one.
 */
#pragma once

#ifdef REEL_ARCH_x86_64
#include "bpf/arch/x86_64/registers.h"
#endif
