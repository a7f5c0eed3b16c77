/* Decodes machine code just far enough to know each instruction's length and where it leads. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Bytes of code, and the address that they run at. They may lie in a file or another process. */
struct code_bytes {
	const uint8_t *bytes;
	size_t size;
	uint64_t address;
};

enum flow {
	FLOW_ON, /* to the next instruction */
	FLOW_FILLER, /* what compilers and linkers put between functions */
	FLOW_LANDING, /* marks where an indirect jump may arrive, and does nothing else */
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
	/* Where the distance to `target` is encoded in it, or 0 if it refers to no address. */
	uint8_t distance_at;
	uint64_t target; /* of a direct call or jump, or else of its operand in memory */
};

/* Decodes the instruction `offset` bytes into the code. False if it is unknown or cut off. */
bool instruction_decode(struct code_bytes code, size_t offset, struct instruction *instruction);

static inline bool instruction_is_direct(const struct instruction *instruction)
{
	return instruction->flow >= FLOW_CALL && instruction->flow <= FLOW_ODD_BRANCH;
}
