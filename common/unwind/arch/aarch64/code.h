/* Reads a module's instructions, which are all one word of 32 bits. */
#pragma once

#include "common/unwind/module.h"

enum { INSTRUCTION_SIZE = 4 };

/* The instruction that holds the address, or 0 if it cannot be read. */
static inline uint32_t instruction_at(struct unwind_module *module, uint64_t address)
{
	struct cursor code = unwind_module_code(module, address & -INSTRUCTION_SIZE);
	return cursor_unsigned(&code, INSTRUCTION_SIZE);
}
