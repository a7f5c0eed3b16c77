#include "recorder/agent/patches/relocator.h"

#include <string.h>

enum { THROUGH_RIP_CALL = 0x15, THROUGH_RIP_JUMP = 0x25 };

static bool can_move(const uint8_t *bytes, const struct instruction *instruction,
		     bool may_move_call)
{
	/* Any other indirect call may take its target from the stack, which the push would move. */
	if (instruction_is_call(instruction))
		return may_move_call && instruction->distance_at &&
		       (instruction->flow == FLOW_CALL ||
			bytes[instruction->distance_at - 1] == THROUGH_RIP_CALL);
	return instruction->flow != FLOW_ODD_BRANCH && bytes[0] != BREAKPOINT;
}

/* Filler counts only up to the next aligned address, where a function may begin with a `nop`. */
static bool is_filler(struct code_bytes code, size_t from, size_t to)
{
	size_t boundary = from + -(code.address + from) % FUNCTION_ALIGNMENT;
	struct instruction instruction;
	while (from < boundary && instruction_decode(code, from, &instruction) &&
	       instruction.flow == FLOW_FILLER)
		from += instruction.length;
	return from == boundary && to <= boundary;
}

bool relocator_inspect(struct code_bytes code, size_t size, bool may_move_call,
		       struct displaced *displaced)
{
	struct code_bytes function = { code.bytes, size, code.address };
	struct instruction instruction;
	if (size > code.size || !instruction_decode(function, 0, &instruction))
		return false;
	size_t start = instruction.flow == FLOW_LANDING ? instruction.length : 0;
	size_t end = start;
	uint8_t count = 0;
	do {
		if (!instruction_decode(function, end, &instruction) ||
		    !can_move(code.bytes + end, &instruction, may_move_call))
			return false;
		end += instruction.length;
		count++;
	} while (end < start + JUMP_SIZE && !instruction_ends_flow(&instruction));

	*displaced = (struct displaced){ start, end - start, count };
	if (end < start + JUMP_SIZE && !is_filler(code, end, start + JUMP_SIZE))
		return false;
	return !code_jumps_into(function, end < start + JUMP_SIZE ? start + JUMP_SIZE : end);
}

static bool write_distance(uint8_t *place, uint64_t from, uint64_t to)
{
	int32_t distance = (int32_t)(to - from);
	memcpy(place, &distance, sizeof(distance));
	return from + distance == to;
}

bool relocator_make_jump(uint64_t from, uint64_t to, uint8_t jump[JUMP_SIZE])
{
	jump[0] = NEAR_JUMP;
	return write_distance(jump + 1, from + JUMP_SIZE, to);
}

static uint8_t *append(struct moved_code *moved, const void *bytes, size_t size)
{
	uint8_t *place = moved->bytes + moved->size;
	memcpy(place, bytes, size);
	moved->size += size;
	return place;
}

/* Appends an instruction whose last four bytes are its distance to `target`. */
static bool append_reaching(struct moved_code *moved, uint64_t destination, const uint8_t *opcode,
			    size_t size, uint64_t target)
{
	append(moved, opcode, size);
	moved->size += sizeof(int32_t);
	return write_distance(moved->bytes + moved->size - sizeof(int32_t),
			      destination + moved->size, target);
}

static bool append_jump(struct moved_code *moved, uint64_t destination, uint64_t target)
{
	return append_reaching(moved, destination, (const uint8_t[]){ NEAR_JUMP }, 1, target);
}

/* The return address is pushed from a word after the jump, since no register may be changed. */
static bool append_call(struct moved_code *moved, uint64_t destination,
			const struct instruction *call, uint64_t return_address)
{
	bool is_direct = call->flow == FLOW_CALL;
	const uint8_t push[] = { 0xff, 0x35, JUMP_SIZE + !is_direct, 0, 0, 0 };
	append(moved, push, sizeof(push));
	bool reaches = is_direct ? append_jump(moved, destination, call->target)
				 : append_reaching(moved, destination,
						   (const uint8_t[]){ 0xff, THROUGH_RIP_JUMP }, 2,
						   call->target);
	append(moved, &return_address, sizeof(return_address));
	return reaches;
}

static bool append_instruction(struct moved_code *moved, uint64_t destination, const uint8_t *bytes,
			       const struct instruction *instruction)
{
	if (instruction->flow == FLOW_JUMP)
		return append_jump(moved, destination, instruction->target);
	if (instruction->flow == FLOW_BRANCH) {
		/* The short and the near form both end their opcode in the condition. */
		const uint8_t near[] = { 0x0f, 0x80 | (bytes[instruction->distance_at - 1] & 0xf) };
		return append_reaching(moved, destination, near, sizeof(near), instruction->target);
	}
	uint8_t *copy = append(moved, bytes, instruction->length);
	return !instruction->distance_at ||
	       write_distance(copy + instruction->distance_at, destination + moved->size,
			      instruction->target);
}

bool relocator_move(struct code_bytes code, struct displaced displaced, uint64_t destination,
		    struct moved_code *moved)
{
	*moved = (struct moved_code){ 0 };
	size_t end = displaced.offset + displaced.size;
	struct instruction instruction = { 0 };
	for (size_t at = displaced.offset; at < end; at += instruction.length) {
		moved->offsets[at - displaced.offset] = moved->size;
		if (!instruction_decode(code, at, &instruction))
			return false;
		/* A call that can be moved is as long as the jump, so it comes last. */
		if (instruction_is_call(&instruction))
			return append_call(moved, destination, &instruction, code.address + end);
		if (!append_instruction(moved, destination, code.bytes + at, &instruction))
			return false;
	}
	return instruction_ends_flow(&instruction) ||
	       append_jump(moved, destination, code.address + end);
}

struct moved_origin relocator_origin(const struct moved_code *moved, uint64_t from, uint64_t to,
				     uint64_t address)
{
	uint64_t offset = address - to;
	size_t index = JUMP_SIZE - 1;
	while (index && (!moved->offsets[index] || moved->offsets[index] > offset))
		index--;
	/* Only the jump back and the jump of a moved call stand for no instruction of their own. */
	struct code_bytes code = { moved->bytes, sizeof(moved->bytes), to };
	struct instruction jump;
	if (offset == moved->offsets[index] || offset >= code.size ||
	    !instruction_decode(code, offset, &jump))
		return (struct moved_origin){ from + index, 0 };
	return offset + jump.length == moved->size
		       ? (struct moved_origin){ jump.target, 0 }
		       : (struct moved_origin){ from + index, sizeof(uint64_t) };
}
