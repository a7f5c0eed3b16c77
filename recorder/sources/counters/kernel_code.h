/* Finds the kernel's functions and its loaded BPF programs by name, or offers a near one. */
#pragma once

#include "recorder/kernel/symbols.h"

/*
 * *definitions is how many functions have the name, or 0 if the kernel lists none at all. Start
 * with zeroed symbols: they are read when they are first needed.
 */
MUST_CHECK struct error *kernel_function_find(struct kernel_symbols *symbols, const char *name,
					      unsigned *definitions);

struct loaded_program {
	int descriptor;
	char name[512]; /* of its main function, as its BTF has it */
};

/* The caller closes the descriptor. */
MUST_CHECK struct error *loaded_program_find(const char *id_or_name,
					     struct loaded_program *program);
