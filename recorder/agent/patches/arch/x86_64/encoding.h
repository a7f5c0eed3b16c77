/* The sizes and marks of x86-64's code. instruction.h says what each is for. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	INSTRUCTION_ALIGNMENT = 1,
	JUMP_SIZE = 5,
	LANDING_MARK_SIZE = 4,
	MOVED_CODE_SIZE = 64,
	FUNCTION_ALIGNMENT = 16,
	PLT_PREPARATIONS = 0,
	RELOCATION_OF_SLOT = R_X86_64_GLOB_DAT,
	RELOCATION_OF_POINTER = R_X86_64_64,
};
#define JUMP_REACH (1ULL << 31)

enum { NEAR_JUMP = 0xe9, BREAKPOINT = 0xcc };

static inline bool code_is_jump(const uint8_t code[JUMP_SIZE])
{
	return code[0] == NEAR_JUMP;
}

static inline size_t code_breakpoint_size(const uint8_t code[JUMP_SIZE])
{
	return code[0] == BREAKPOINT;
}
