/*
 * Decodes machine code just far enough to know each instruction's length and where it leads.
 *
 * An architecture supplies instruction_decode, and in its encoding.h:
 * - the size and the reach of a patch's jump, and the size of a landing mark;
 * - MOVED_CODE_SIZE, the most that relocator_move writes;
 * - the alignments of an instruction and of a function;
 * - PLT_PREPARATIONS, the most instructions that an entry of the PLT has before its jump;
 * - the relocations that put a symbol's address into the GOT, and into a variable;
 * - code_is_jump, and code_breakpoint_size, which is 0 unless the code starts with one.
 */
#pragma once

#if defined(__x86_64__)
#include "recorder/agent/patches/arch/x86_64/encoding.h"
#elif defined(__aarch64__)
#include "recorder/agent/patches/arch/aarch64/encoding.h"
#endif

/* Bytes of code, and the address that they run at. They may lie in a file or another process. */
struct code_bytes {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
};

enum flow {
	FLOW_ON, /* to the next instruction */
	FLOW_FILLER, /* what compilers and linkers put between functions */
	FLOW_LANDING, /* marks where an indirect jump may arrive */
	FLOW_RETURN,
	FLOW_CALL,
	FLOW_JUMP,
	FLOW_BRANCH, /* a conditional jump */
	FLOW_ODD_BRANCH, /* one that has no form which reaches far */
	FLOW_INDIRECT_CALL,
	FLOW_INDIRECT_JUMP,
};

struct instruction {
	enum flow flow;
	uint8_t length;
	uint8_t distance_at; /* on x86-64, where the distance to `target` is encoded in it, or 0 */
	/* Of a direct call or jump, or else of its operand in memory. 0 if it names no address. */
	uint64_t target;
};

/* Decodes the instruction `offset` bytes into the code. False if it is unknown or cut off. */
bool instruction_decode(struct code_bytes code, size_t offset, struct instruction *instruction);

static inline bool instruction_is_direct(const struct instruction *instruction)
{
	return instruction->flow >= FLOW_CALL && instruction->flow <= FLOW_ODD_BRANCH;
}

static inline bool instruction_is_call(const struct instruction *instruction)
{
	return instruction->flow == FLOW_CALL || instruction->flow == FLOW_INDIRECT_CALL;
}

static inline bool instruction_ends_flow(const struct instruction *instruction)
{
	return instruction->flow == FLOW_RETURN || instruction->flow == FLOW_JUMP ||
	       instruction->flow == FLOW_INDIRECT_JUMP;
}

/* Whether the function may jump into its first `size` bytes, other than by calling itself. */
bool code_jumps_into(struct code_bytes function, size_t size);

/* The slot of the GOT that the code jumps through, if it does nothing else, or 0. */
uint64_t code_slot_of_plt_entry(struct code_bytes code);
