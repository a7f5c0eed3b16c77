/* What the code of a small function shows without being run. Each architecture implements
 * function_constant_result. */
#pragma once

#include "common/elf_file.h"

/*
 * Sets *known if the function does nothing but return the same address every time. The addresses
 * are the file's own, and a null pointer is 0.
 */
MUST_CHECK struct error *function_constant_result(const struct elf_file *file, uint64_t function,
						  bool *known, uint64_t *result);

/* Where the function jumps to instead of returning; 0 unless there is exactly one such place. */
uint64_t function_tail_callee(const struct elf_file *file, const struct elf_symbol *function);

/* The pointer that lies at an address once the loader is done. False if the program can change it.
 */
bool read_constant_pointer(const struct elf_file *file, uint64_t address, uint64_t *pointer);
