/*
 * A jump displaces one instruction, so no thread is ever in the middle of it. The moved code may
 * change x17, since it runs before the function has put anything there.
 *
 * In a guarded page, paciasp is as much a landing mark as bti is, and must stay in front. The patch
 * therefore starts by taking the signature off the return address, and the moved code signs it
 * again.
 */
#include "recorder/agent/patches/relocator.h"

#include <string.h>

#include "common/macros.h"

enum { LENGTH = INSTRUCTION_ALIGNMENT };

/* Whether it works only at its own address, or only right before the next instruction. */
static bool is_bound_to_place(uint32_t word)
{
	static const struct {
		uint32_t mask;
		uint32_t value;
	} kinds[] = {
		{ 0xff000000, 0xd4000000 }, /* svc, brk and the other exceptions */
		{ 0x3f800000, 0x08000000 }, /* exclusive loads and stores */
		{ 0x3b200c00, 0x19000400 }, /* the steps of a copy or a fill */
		{ 0xff3ee000, 0x04102000 }, /* movprfx, with a predicate and without */
		{ 0xfffffc00, 0x0420bc00 }, { 0xffffffff, 0xd50324ff }, /* pacm, and the others that
									   sign with their address
									 */
		{ 0xffffc000, 0xdac18000 }, { 0xffc0001f, 0xf380001f }, { 0xffc0001f, 0x5500001f },
		{ 0x1e000000, 0x00000000 }, /* udf, and SME */
	};

	for (size_t index = 0; index < ARRAY_LENGTH(kinds); index++) {
		if ((word & kinds[index].mask) == kinds[index].value)
			return true;
	}
	return false;
}

/* A function that starts with a call has lost its return address, so none needs that moved. */
bool relocator_inspect(struct code_bytes code, size_t size, bool may_move_call UNUSED,
		       struct displaced *displaced)
{
	struct code_bytes function = { code.bytes, size, code.address };
	struct instruction instruction;
	if (size > code.size || !instruction_decode(function, 0, &instruction))
		return false;
	size_t start = instruction.flow == FLOW_LANDING ? LENGTH : 0;
	*displaced = (struct displaced){ start, LENGTH, 1 };
	return instruction_decode(function, start, &instruction) &&
	       !instruction_is_call(&instruction) && instruction.flow != FLOW_ODD_BRANCH &&
	       !is_bound_to_place(a64_word(code.bytes + start)) &&
	       !code_jumps_into(function, start + LENGTH);
}

bool relocator_make_jump(uint64_t from, uint64_t to, uint8_t jump[JUMP_SIZE])
{
	uint32_t word = A64_B | a64_bits((to - from) / LENGTH, 0, 26);
	memcpy(jump, &word, sizeof(word));
	return from + a64_signed_bits(word, 0, 26) * LENGTH == to;
}

static void append(struct moved_code *moved, uint32_t word)
{
	memcpy(moved->bytes + moved->size, &word, sizeof(word));
	moved->size += sizeof(word);
}

static bool append_jump(struct moved_code *moved, uint64_t destination, uint64_t target)
{
	moved->size += JUMP_SIZE;
	return relocator_make_jump(destination + moved->size - JUMP_SIZE, target,
				   moved->bytes + moved->size - JUMP_SIZE);
}

static bool append_address(struct moved_code *moved, uint64_t destination, unsigned number,
			   uint64_t target)
{
	int64_t pages = (int64_t)((target >> 12) - ((destination + moved->size) >> 12));
	append(moved, A64_ADRP | a64_adr_operand(pages) | number);
	if (target % 4096)
		append(moved, A64_ADD_IMMEDIATE | target % 4096 << 10 | number << 5 | number);
	return pages == a64_signed_bits(pages, 0, 21);
}

static bool append_load(struct moved_code *moved, uint64_t destination, uint32_t word,
			uint64_t target)
{
	/* The same by a register: ldr w, ldr x, ldrsw and prfm, and then ldr s, d and q. */
	static const uint32_t loads[2][4] = { { 0xb9400000, A64_LDR, 0xb9800000, 0xf9800000 },
					      { 0xbd400000, 0xfd400000, 0x3dc00000 } };

	bool reaches = append_address(moved, destination, X17, target);
	append(moved, loads[a64_bits(word, 26, 1)][word >> 30] | X17 << 5 | a64_rd(word));
	return reaches;
}

bool relocator_move(struct code_bytes code, struct displaced displaced, uint64_t destination,
		    struct moved_code *moved)
{
	enum { TO_AUTHENTICATE = 0x80 }; /* turns paciasp into autiasp */

	*moved = (struct moved_code){ 0 };
	struct instruction instruction;
	if (!instruction_decode(code, displaced.offset, &instruction))
		return false;
	if (displaced.offset && a64_signs_return(a64_word(code.bytes))) {
		append(moved, a64_word(code.bytes));
		moved->undoing = a64_word(code.bytes) | TO_AUTHENTICATE;
	}
	moved->offsets[0] = moved->size;
	uint32_t word = a64_word(code.bytes + displaced.offset);
	uint64_t next = code.address + displaced.offset + LENGTH;
	if (instruction.flow == FLOW_JUMP)
		return append_jump(moved, destination, instruction.target);
	if (instruction.flow == FLOW_BRANCH) {
		/* It skips the jump back. Only tbz and tbnz have fewer bits for the distance. */
		uint32_t distance_bits = a64_bits(word, 25, 1) ? 0x3fff << 5 : 0x7ffff << 5;
		append(moved, (word & ~distance_bits) | a64_near(2 * LENGTH));
		return append_jump(moved, destination, next) &&
		       append_jump(moved, destination, instruction.target);
	}
	bool reaches = true;
	if (a64_is_literal_load(word))
		reaches = append_load(moved, destination, word, instruction.target);
	else if (a64_is_adrp(word) || a64_is_adr(word))
		reaches = append_address(moved, destination, a64_rd(word), instruction.target);
	else
		append(moved, word);
	return reaches &&
	       (instruction_ends_flow(&instruction) || append_jump(moved, destination, next));
}

struct moved_origin relocator_origin(const struct moved_code *moved, uint64_t from, uint64_t to,
				     uint64_t address)
{
	struct instruction jump;
	if (instruction_decode((struct code_bytes){ moved->bytes, sizeof(moved->bytes), to },
			       address - to, &jump) &&
	    jump.flow == FLOW_JUMP && address - to > moved->offsets[0])
		return (struct moved_origin){ jump.target, 0 };
	return (struct moved_origin){ address - to < moved->offsets[0] ? from - LENGTH : from, 0 };
}
