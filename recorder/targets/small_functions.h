/* What the code of a small function shows without being run. Each architecture implements this. */
#pragma once

#include "common/elf_file.h"

/*
 * Sets *known if the function does nothing but return the same address every time. The addresses
 * are the file's own, and a null pointer is 0.
 */
MUST_CHECK struct error *function_constant_result(const struct elf_file *file, uint64_t function,
						  bool *known, uint64_t *result);

/* Where the function jumps to instead of returning; 0 unless there is exactly one such place. */
MUST_CHECK struct error *function_tail_callee(const struct elf_file *file,
					      const struct elf_symbol *function, uint64_t *callee);
