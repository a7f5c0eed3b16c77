/*
 * Makes room for a jump at a function's entry, by moving the first instructions elsewhere.
 *
 * It only reads and writes the buffers that it is given, so it serves a patcher outside the process
 * as well as one inside. What it cannot move with certainty, it refuses. Each architecture
 * implements all of this.
 */
#pragma once

#include "recorder/agent/patches/instruction.h"

/* The instructions that the jump displaces. */
struct displaced {
	uint8_t offset; /* from the function's start, since a landing mark stays in front */
	uint8_t size; /* less than the jump's if the function is followed by filler */
	uint8_t count; /* with only one, no thread can be stopped in the middle of the jump */
};

/*
 * Finds what is to be moved in a function of `size` bytes, at the start of `code`. False if:
 *
 * - the function is too short, and no filler follows it;
 * - it has an instruction that is unknown, or that jumps to one of those displaced;
 * - one of those is a breakpoint, or has no equivalent elsewhere.
 *
 * On x86-64 a call is moved as a push and a jump, so that it returns into the function, where
 * unwinding works. That takes `may_move_call`, since a shadow stack would reject the return.
 */
bool relocator_inspect(struct code_bytes code, size_t size, bool may_move_call,
		       struct displaced *displaced);

struct moved_code {
	uint8_t bytes[MOVED_CODE_SIZE];
	uint8_t size;
	/* For the offset of each displaced instruction from the first, where its equivalent is. */
	uint8_t offsets[JUMP_SIZE];
	/*
	 * If the landing mark has had an effect, the instruction that takes that back, which a
	 * patch must start with. The moved code then starts with the mark. Else 0.
	 */
	uint32_t undoing;
};

/*
 * Writes code for `destination` that does what the displaced instructions do, and then goes on in
 * the function. False if something that it refers to is out of reach from there.
 */
bool relocator_move(struct code_bytes code, struct displaced displaced, uint64_t destination,
		    struct moved_code *moved);

struct moved_origin {
	uint64_t address; /* in the function, where the registers would be the same */
	int pushed; /* but for so many more bytes on the stack */
};

/* For a thread at `address`, in code that was moved between those two addresses. */
struct moved_origin relocator_origin(const struct moved_code *moved, uint64_t from, uint64_t to,
				     uint64_t address);

/* False if `to` is out of reach. */
bool relocator_make_jump(uint64_t from, uint64_t to, uint8_t jump[JUMP_SIZE]);
