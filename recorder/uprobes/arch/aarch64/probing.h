/*
 * What Linux does with a probed arm64 instruction. It simulates branches, `adr` and `adrp`, refuses
 * some others, and single-steps a copy of the rest.
 */
#pragma once

#include "recorder/agent/patches/instruction.h"
#include "recorder/targets/binary.h"

enum { LENGTH = INSTRUCTION_ALIGNMENT };

/* 0, which is no instruction, where the file has nothing. */
uint32_t word_at(struct binary *binary, uint64_t address);

bool is_simulated(uint32_t word);

/* False for what a kernel refuses, and for what one would accept and then get wrong. */
bool may_be_probed(uint32_t word);

/* Whether all that it may change is the flags and the register Rd, which is then not sp. */
bool only_computes(uint32_t word);

/* By how many words it raises the stack pointer. */
int64_t words_popped(uint32_t word);

/*
 * The first instruction that the kernel simulates, if those before it write no memory and keep sp,
 * fp, the return address and so many arguments. Otherwise `start`.
 */
uint64_t find_simulated_entry(struct binary *binary, uint64_t start, unsigned arguments);

/*
 * An indirect branch leaves its type in the CPU, for BTI to check at the next instruction, and a
 * simulation does not clear that. If probes carry it through a whole call and into a caller whose
 * pages are guarded, the process dies. A binary that is marked for BTI is safe, since the landing
 * marks that come first there are executed.
 */
bool may_carry_branch_type(struct binary *binary);
