#include "recorder/agent/patches/instruction.h"

#include <string.h>

enum { MAX_LENGTH = 15 };

/*
 * What follows each opcode in 64-bit mode, in rows of 16:
 *
 *   .  nothing          m  ModRM                 p  it is a prefix
 *   b  8 bits           B  ModRM and 8 bits      r  it is a REX prefix
 *   w  16 bits          Z  ModRM and a z         *  it leads to another table
 *   z  16 or 32 bits    t  ModRM; `test` has a b x  it is invalid, or unknown here
 *   v  16, 32 or 64     T  ModRM; `test` has a z j  a distance of 8 bits
 *   a  an address       e  24 bits               J  a distance of 32 bits
 */
// clang-format off
static const char first_table[] =
	"mmmmbzxxmmmmbzx*" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
	"rrrrrrrrrrrrrrrr" "................" "xx*mppppzZbB...." "jjjjjjjjjjjjjjjj"
	"BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.**BZe.w..bx." "mmmmxxx.mmmmmmmm" "jjjjbbbbJJxj...." "p.pp..tT......mm";
static const char table_after_0f[] =
	"mmmmx.....x.xm.B" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "......x.*x*xxxxx"
	"mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.xmxxmmmm"
	"JJJJJJJJJJJJJJJJ" "mmmmmmmmmmmmmmmm" "...mBmmm...mBmmm" "mmmmmmmmmmBmmmmm"
	"mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
// clang-format on

_Static_assert(sizeof(first_table) == 257 && sizeof(table_after_0f) == 257, "one for each byte");

enum opcode_map { MAP_FIRST, MAP_0F, MAP_0F38, MAP_0F3A, MAP_VECTOR };

struct decoder {
	/* The zeros after the code let the decoder run on, and check the length once at the end. */
	uint8_t bytes[2 * MAX_LENGTH + 2];
	size_t at;
	bool short_operand;
	bool short_address;
	uint8_t rex;
	enum opcode_map map;
	uint8_t opcode;
	uint8_t modrm;
};

static uint8_t take(struct decoder *decoder)
{
	return decoder->bytes[decoder->at++];
}

static void take_prefixes(struct decoder *decoder)
{
	while (decoder->at < MAX_LENGTH) {
		uint8_t byte = decoder->bytes[decoder->at];
		if (first_table[byte] != 'p' && first_table[byte] != 'r')
			break;
		/* A REX prefix counts only directly before the opcode. */
		decoder->rex = first_table[byte] == 'r' ? byte : 0;
		decoder->short_operand |= byte == 0x66;
		decoder->short_address |= byte == 0x67;
		decoder->at++;
	}
}

/* Takes the rest of a VEX or EVEX prefix, and the opcode. */
static char take_vector_opcode(struct decoder *decoder)
{
	uint8_t prefix = decoder->opcode;
	unsigned map =
		prefix == 0xc5 ? MAP_0F : decoder->bytes[decoder->at] & (prefix == 0xc4 ? 0x1f : 7);
	decoder->at += prefix == 0xc5 ? 1 : prefix == 0xc4 ? 2 : 3;
	decoder->opcode = take(decoder);
	decoder->map = MAP_VECTOR;
	if (map == MAP_0F)
		return decoder->opcode == 0x77			? '.'
		       : table_after_0f[decoder->opcode] == 'B' ? 'B'
								: 'm';
	bool is_half_precision = prefix == 0x62 && (map == 5 || map == 6);
	return map == MAP_0F3A ? 'B' : map == MAP_0F38 || is_half_precision ? 'm' : 'x';
}

/* Returns the opcode's letter. */
static char take_opcode(struct decoder *decoder)
{
	decoder->opcode = take(decoder);
	if (first_table[decoder->opcode] != '*')
		return first_table[decoder->opcode];
	if (decoder->opcode != 0x0f)
		return take_vector_opcode(decoder);
	decoder->map = MAP_0F;
	decoder->opcode = take(decoder);
	if (table_after_0f[decoder->opcode] != '*')
		return table_after_0f[decoder->opcode];
	decoder->map = decoder->opcode == 0x38 ? MAP_0F38 : MAP_0F3A;
	decoder->opcode = take(decoder);
	return decoder->map == MAP_0F38 ? 'm' : 'B';
}

/* Returns where the operand's distance from RIP lies, or 0 if it has none. */
static size_t take_operand(struct decoder *decoder)
{
	decoder->modrm = take(decoder);
	unsigned mode = decoder->modrm >> 6;
	unsigned base = decoder->modrm & 7;
	if (mode == 3)
		return 0;
	size_t relative_at = mode == 0 && base == 5 ? decoder->at : 0;
	if (base == 4)
		base = take(decoder) & 7;
	decoder->at += mode == 1 ? 1 : mode == 2 || base == 5 ? 4 : 0;
	return relative_at;
}

/* The middle bits of ModRM, which some opcodes use as more of the opcode. */
static unsigned extension(const struct decoder *decoder)
{
	return decoder->modrm >> 3 & 7;
}

/* The size of the constant that ends the instruction, or -1 if there is no such instruction. */
static int constant_size(const struct decoder *decoder, char letter)
{
	bool is_wide = decoder->rex & 8;
	int z_size = decoder->short_operand && !is_wide ? 2 : 4;
	switch (letter) {
	case '.':
		return 0;
	case 'm':
		/* AMD's XOP prefix hides among the forms of `pop`. */
		return decoder->map == MAP_FIRST && decoder->opcode == 0x8f && extension(decoder)
			       ? -1
			       : 0;
	case 'b':
	case 'B':
	case 'j':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'z':
	case 'Z':
		return z_size;
	case 'J':
		/* Intel and AMD disagree on what a 16-bit jump is. */
		return z_size == 4 ? 4 : -1;
	case 'v':
		return is_wide ? 8 : z_size;
	case 'a':
		return decoder->short_address ? 4 : 8;
	case 't':
		return extension(decoder) < 2 ? 1 : 0;
	case 'T':
		return extension(decoder) < 2 ? z_size : 0;
	default:
		return -1;
	}
}

static enum flow flow_of(const struct decoder *decoder, char letter)
{
	uint8_t opcode = decoder->opcode;
	if (decoder->map == MAP_0F) {
		if (opcode == 0x1e && decoder->modrm == 0xfa && decoder->bytes[0] == 0xf3)
			return FLOW_LANDING;
		return letter == 'J' ? FLOW_BRANCH : opcode == 0x1f ? FLOW_FILLER : FLOW_ON;
	}
	if (decoder->map != MAP_FIRST)
		return FLOW_ON;
	switch (opcode) {
	case 0x70 ... 0x7f:
		return FLOW_BRANCH;
	case 0x90:
		/* With a REX prefix this is `xchg`, and with 0xf3 it is `pause`. */
		return decoder->rex || decoder->bytes[0] == 0xf3 ? FLOW_ON : FLOW_FILLER;
	case 0xc2:
	case 0xc3:
		return FLOW_RETURN;
	case 0xc7:
		return decoder->modrm == 0xf8 ? FLOW_ODD_BRANCH : FLOW_ON; /* `xbegin` */
	case 0xcc:
		return FLOW_FILLER;
	case 0xe0 ... 0xe3:
		return FLOW_ODD_BRANCH;
	case 0xe8:
		return FLOW_CALL;
	case 0xe9:
	case 0xeb:
		return FLOW_JUMP;
	case 0xff:
		return extension(decoder) / 2 == 1   ? FLOW_INDIRECT_CALL
		       : extension(decoder) / 2 == 2 ? FLOW_INDIRECT_JUMP
						     : FLOW_ON;
	default:
		return FLOW_ON;
	}
}

bool instruction_decode(struct code_bytes code, size_t offset, struct instruction *instruction)
{
	if (offset >= code.size)
		return false;
	size_t available = code.size - offset < MAX_LENGTH ? code.size - offset : MAX_LENGTH;
	struct decoder decoder = { 0 };
	memcpy(decoder.bytes, code.bytes + offset, available);
	take_prefixes(&decoder);
	char letter = take_opcode(&decoder);
	bool has_operand =
		letter == 'm' || letter == 'B' || letter == 'Z' || letter == 't' || letter == 'T';
	size_t distance_at = has_operand ? take_operand(&decoder) : 0;
	int size = constant_size(&decoder, letter);
	if (size < 0 || decoder.at + size > available || (distance_at && decoder.short_address))
		return false;

	*instruction = (struct instruction){ flow_of(&decoder, letter), decoder.at + size,
					     distance_at, 0 };
	if (instruction_is_direct(instruction))
		instruction->distance_at = decoder.at;
	if (instruction->distance_at) {
		int32_t distance;
		memcpy(&distance, decoder.bytes + instruction->distance_at, sizeof(distance));
		instruction->target = code.address + offset + instruction->length +
				      (letter == 'j' ? (int8_t)distance : distance);
	}
	return true;
}
