/*
 * The registers and calling convention of the architecture that the programs are built for.
 *
 * A call is known by the stack pointer at its entry, which a tail call keeps and any other call
 * lowers. An architecture supplies:
 * - struct pt_regs with the macros that read it, and PERF_CONTEXT_WORDS, the part of it that a
 *   perf event's program is given;
 * - a call's return address: probed_return_address at its entry or exit, and find_return_address
 *   at the entry of a call within it, where the result need only differ once the call has ended;
 * - entry_sp_of_returned, caller_registers, and the early_exit_ functions for early_exit_wire.h;
 * - where a walk starts: is_in_user_mode, interrupted_registers, read_saved_registers,
 *   read_user_registers and thread_pointer, and unwind_code_address if addresses are signed;
 * - for uprobe_detours.h, the layout of the kernel's page for uprobes and of its trampoline;
 * - for heap_costs.h, the signs that a thread is at a probe.
 */
#pragma once

/* Memory can be read either throughout so many aligned bytes or not at all. */
enum { SMALLEST_PAGE = 4096 };

#if defined(REEL_ARCH_x86_64)
#include "bpf/arch/x86_64/registers.h"
#elif defined(REEL_ARCH_aarch64)
#include "bpf/arch/aarch64/registers.h"
#endif
