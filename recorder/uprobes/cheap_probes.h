/*
 * Finds instructions that tell a probe as much as a function's entry or return, and cost less.
 *
 * The kernel emulates a probed branch, and on x86-64 a push. Over most other instructions it
 * single-steps, which takes a second trap and costs several times as much.
 */
#pragma once

#include "bpf/early_exit_wire.h"
#include "recorder/uprobes/code.h"

/*
 * Finds an emulated instruction that each call passes once, before it has written to memory or
 * changed the stack pointer or its first `arguments` arguments. Failing that, it gives code->entry.
 */
MUST_CHECK struct error *find_late_entry(struct binary *binary, const struct function_code *code,
					 unsigned arguments, uint64_t *entry);

struct early_exit_probe {
	uint64_t address;
	union early_exit way;
	bool lacks_result; /* it is yet to be computed; only before an exit that is refused */
};

typedef VECTOR(struct early_exit_probe) early_exit_probes;

/*
 * Finds the branches through which every path to the return instruction goes last, if the result is
 * in a register at each of them. Otherwise it leaves `probes` empty. The function may still write
 * to memory after such a branch. For an exit that is refused, it finds the instruction before.
 */
MUST_CHECK struct error *find_early_exits(struct binary *binary, const struct function_code *code,
					  const struct function_exit *exit,
					  early_exit_probes *probes);
