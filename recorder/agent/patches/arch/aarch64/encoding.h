/*
 * The sizes and marks of arm64's code, of which instruction.h says what each is for. The rest takes
 * instructions apart and puts them together, for the files of this architecture.
 */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	INSTRUCTION_ALIGNMENT = 4,
	JUMP_SIZE = 4,
	LANDING_MARK_SIZE = 4,
	MOVED_CODE_SIZE = 24,
	FUNCTION_ALIGNMENT = 8,
	PLT_PREPARATIONS = 4, /* adrp, ldr, add, and with signed slots autia1716 */
	RELOCATION_OF_SLOT = R_AARCH64_GLOB_DAT,
	RELOCATION_OF_POINTER = R_AARCH64_ABS64,
};
#define JUMP_REACH (1ULL << 27)

/* A linker may put code that changes x16 and x17 into any call, so no caller relies on them. */
enum { X16 = 16, X17, X29 = 29, X30, SP_OR_ZERO };

/* These have 0 for each operand. */
#define A64_ADD_IMMEDIATE 0x91000000U
#define A64_ADRP 0x90000000U
#define A64_ADR 0x10000000U
#define A64_B 0x14000000U
#define A64_BR 0xd61f0000U
#define A64_BRK 0xd4200000U
#define A64_B_IF 0x54000000U
#define A64_LDR 0xf9400000U
#define A64_LDR_LITERAL 0x58000000U
#define A64_MOVZ 0xd2800000U
#define A64_NOP 0xd503201fU
#define A64_PACIASP 0xd503233fU
#define A64_STR 0xf9000000U
#define A64_SVC 0xd4000001U

static inline uint32_t a64_word(const uint8_t *code)
{
	uint32_t word;
	__builtin_memcpy(&word, code, sizeof(word));
	return word;
}

static inline uint32_t a64_bits(uint32_t word, int lowest, int count)
{
	return word >> lowest & ((1U << count) - 1);
}

static inline int64_t a64_signed_bits(uint32_t word, int lowest, int count)
{
	return (int32_t)(word << (32 - lowest - count)) >> (32 - count);
}

/* The registers that the manual calls Rd or Rt, Rn and Rm. */
static inline unsigned a64_rd(uint32_t word)
{
	return a64_bits(word, 0, 5);
}

static inline unsigned a64_rn(uint32_t word)
{
	return a64_bits(word, 5, 5);
}

static inline unsigned a64_rm(uint32_t word)
{
	return a64_bits(word, 16, 5);
}

static inline bool a64_is_hint(uint32_t word)
{
	return (word & 0xfffff01f) == A64_NOP;
}

/* paciasp or pacibsp. */
static inline bool a64_signs_return(uint32_t word)
{
	return (word & ~0x40U) == A64_PACIASP;
}

static inline bool a64_is_adrp(uint32_t word)
{
	return (word & 0x9f000000) == A64_ADRP;
}

static inline bool a64_is_adr(uint32_t word)
{
	return (word & 0x9f000000) == A64_ADR;
}

/* Any load, or prefetch, from an address that counts from the instruction's own. */
static inline bool a64_is_literal_load(uint32_t word)
{
	return (word & 0x3b000000) == 0x18000000;
}

/* For `add` or `sub` of a constant on 64 bits, which includes `mov` to or from sp. */
static inline bool a64_adds_constant(uint32_t word, int64_t *constant)
{
	*constant = (int64_t)a64_bits(word, 10, 12) << 12 * a64_bits(word, 22, 1);
	*constant = a64_bits(word, 30, 1) ? -*constant : *constant;
	return (word & 0xbf800000) == A64_ADD_IMMEDIATE;
}

/* The operand of an instruction that has 19 bits for a distance in bytes. */
static inline uint32_t a64_near(int64_t distance)
{
	return a64_bits(distance / 4, 0, 19) << 5;
}

/* The operand of adr, in bytes, or of adrp, in pages of 4 KiB. */
static inline uint32_t a64_adr_operand(int64_t distance)
{
	return a64_bits(distance, 0, 2) << 29 | a64_bits(distance, 2, 19) << 5;
}

/* A load or store of one register or two, at a constant distance from another. */
struct a64_transfer {
	bool is_load;
	bool is_of_words; /* whole general registers, not parts or vectors */
	unsigned count;
	unsigned registers[2];
	unsigned base;
	int64_t offset; /* it is right only for words */
	int64_t step; /* what is added to the base */
};

/* False for any other instruction. */
bool a64_decode_transfer(uint32_t word, struct a64_transfer *transfer);

static inline bool code_is_jump(const uint8_t code[JUMP_SIZE])
{
	return (a64_word(code) & 0xfc000000) == A64_B;
}

static inline size_t code_breakpoint_size(const uint8_t code[JUMP_SIZE])
{
	return (a64_word(code) & 0xffe0001f) == A64_BRK ? JUMP_SIZE : 0;
}
