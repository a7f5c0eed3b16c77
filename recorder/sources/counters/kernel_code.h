/* Finds the kernel's functions and its loaded BPF programs by name, or offers a near one. */
#pragma once

#include "common/buffer.h"

/* The text of /proc/kallsyms, read when it is first needed. Start with a zeroed one. */
typedef struct buffer kernel_symbol_list;

/* *definitions is how many functions have the name, or 0 if the kernel does not list them. */
MUST_CHECK struct error *kernel_function_find(kernel_symbol_list *list, const char *name,
					      unsigned *definitions);

struct loaded_program {
	int descriptor;
	char name[512]; /* of its main function, as its BTF has it */
};

/* The caller closes the descriptor. */
MUST_CHECK struct error *loaded_program_find(const char *id_or_name,
					     struct loaded_program *program);
