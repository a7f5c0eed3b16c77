#include "recorder/agent/patches/instruction.h"

enum { LENGTH = INSTRUCTION_ALIGNMENT };

bool a64_decode_transfer(uint32_t word, struct a64_transfer *transfer)
{
	enum { AFTER = 1, BEFORE = 3 }; /* when the base is changed */

	bool is_vector = a64_bits(word, 26, 1);
	unsigned size = a64_bits(word, 30, 2);
	*transfer = (struct a64_transfer){ .is_load = a64_bits(word, 22, 1),
					   .count = 1,
					   .registers = { a64_rd(word), a64_bits(word, 10, 5) },
					   .base = a64_rn(word) };
	unsigned mode = 0;
	if ((word & 0x3a000000) == 0x28000000) {
		/* A pair. Of the size 1, stgp has 16 bytes for each step and ldpsw has 4. */
		int64_t unit = is_vector ? 4 << size : size == 2 ? 8 : 4;
		transfer->count = 2;
		transfer->is_of_words = !is_vector && size == 2;
		transfer->offset = a64_signed_bits(word, 15, 7) *
				   (!is_vector && size == 1 && !transfer->is_load ? 16 : unit);
		mode = a64_bits(word, 23, 2);
	} else if ((word & 0x3b000000) == 0x39000000 || (word & 0x3b200000) == 0x38000000) {
		bool is_scaled = a64_bits(word, 24, 1);
		bool extends_sign = !is_vector && a64_bits(word, 23, 1);
		if (extends_sign && size == 3) /* a prefetch */
			return false;
		transfer->is_load |= extends_sign;
		transfer->is_of_words = !is_vector && size == 3;
		transfer->offset =
			is_scaled ? a64_bits(word, 10, 12) << size : a64_signed_bits(word, 12, 9);
		mode = is_scaled ? 0 : a64_bits(word, 10, 2);
	} else {
		return false;
	}
	transfer->step = mode == AFTER || mode == BEFORE ? transfer->offset : 0;
	transfer->offset = mode == AFTER ? 0 : transfer->offset;
	return true;
}

static uint64_t page_of(uint32_t adrp, uint64_t address)
{
	return (address & -4096) +
	       (a64_signed_bits(adrp, 5, 19) * 4 + a64_bits(adrp, 29, 2)) * 4096;
}

/* Where adrp and ldr shortly before the offset have loaded that register from, or 0. */
static uint64_t find_slot(struct code_bytes code, size_t offset, unsigned number)
{
	enum { FARTHEST = 8 * LENGTH };

	struct a64_transfer load = { 0 };
	for (size_t at = offset; at >= LENGTH && offset - at < FARTHEST;) {
		at -= LENGTH;
		uint32_t word = a64_word(code.bytes + at);
		if (a64_rd(word) != (load.is_load ? load.base : number))
			continue;
		if (load.is_load)
			return a64_is_adrp(word) ? page_of(word, code.address + at) + load.offset
						 : 0;
		if ((word & 0xffc00000) != A64_LDR || !a64_decode_transfer(word, &load))
			break;
	}
	return 0;
}

/* These are br, blr and ret, with or without authentication. */
static enum flow flow_by_register(uint32_t word)
{
	switch (a64_bits(word, 21, 3)) {
	case 0:
		return FLOW_INDIRECT_JUMP;
	case 1:
		return FLOW_INDIRECT_CALL;
	default:
		return FLOW_RETURN;
	}
}

bool instruction_decode(struct code_bytes code, size_t offset, struct instruction *instruction)
{
	if (offset >= code.size || code.size - offset < LENGTH || (code.address + offset) % LENGTH)
		return false;
	uint32_t word = a64_word(code.bytes + offset);
	uint64_t address = code.address + offset;
	uint64_t near = address + a64_signed_bits(word, 5, 19) * LENGTH;
	enum flow flow = FLOW_ON;
	uint64_t target = 0;
	if ((word & 0x7c000000) == A64_B) {
		flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		target = address + a64_signed_bits(word, 0, 26) * LENGTH;
	} else if ((word & 0xff000000) == A64_B_IF || (word & 0x7e000000) == 0x34000000) { /* cbz */
		flow = FLOW_BRANCH;
		target = near;
	} else if ((word & 0x7e000000) == 0x36000000) { /* tbz */
		flow = FLOW_BRANCH;
		target = address + a64_signed_bits(word, 5, 14) * LENGTH;
	} else if ((word & 0x7e000000) == 0x74000000) { /* a comparison and a branch in one */
		flow = FLOW_ODD_BRANCH;
		target = address + a64_signed_bits(word, 5, 9) * LENGTH;
	} else if ((word & 0xfe000000) == 0xd6000000) {
		flow = flow_by_register(word);
		target = flow == FLOW_RETURN ? 0 : find_slot(code, offset, a64_rn(word));
	} else if ((word & 0xffc0001f) == 0x5500001f) { /* retaasppc */
		flow = FLOW_RETURN;
	} else if (a64_is_adrp(word)) {
		target = page_of(word, address);
	} else if (a64_is_adr(word)) {
		target = near + a64_bits(word, 29, 2);
	} else if (a64_is_literal_load(word)) {
		target = near;
	} else if ((word & ~0xc0U) == 0xd503241f || a64_signs_return(word)) { /* bti */
		flow = FLOW_LANDING;
	} else if (word == A64_NOP || !word) {
		flow = FLOW_FILLER;
	}
	*instruction = (struct instruction){ flow, LENGTH, .target = target };
	return true;
}
