/* The functions of the running kernel, its modules and its BPF programs, from /proc/kallsyms. */
#pragma once

#include "common/buffer.h"
#include "common/vector.h"
#include "format/catalog.h"

#define KALLSYMS "/proc/kallsyms"
#define KERNEL_MODULES "/proc/modules"

struct kernel_symbol {
	uint64_t address; /* 0 if the kernel hides it */
	uint32_t name; /* an offset in `names` */
	uint32_t owner; /* an index in `owners` */
};

/* The kernel proper, a module, or a kind of generated code. */
struct kernel_code_owner {
	enum module_kind kind;
	uint32_t name;
	uint64_t start; /* 0 for generated code, whose functions are scattered */
	uint64_t end;
};

struct kernel_symbols {
	VECTOR(struct kernel_symbol) symbols; /* by address */
	VECTOR(struct kernel_code_owner) owners; /* the kernel proper comes first */
	struct buffer names;
};

struct kernel_place {
	enum module_kind kind;
	const char *module;
	const char *function;
	uint64_t module_address; /* from the start of its module */
	uint64_t offset; /* in the function */
};

/* The files are like /proc/kallsyms and /proc/modules. One that is absent counts as empty. */
MUST_CHECK struct error *kernel_symbols_init(struct kernel_symbols *symbols, const char *kallsyms,
					     const char *modules);
void kernel_symbols_deinit(struct kernel_symbols *symbols);

/* False if the address is in no known function. Where a BPF program ends is not known here. */
bool kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_place *place);

/* Whether the kernel shows its addresses to this process. It reads only the list's first lines. */
bool kernel_symbols_have_addresses(void);

static inline const char *kernel_symbols_name(const struct kernel_symbols *symbols, uint32_t offset)
{
	return (const char *)symbols->names.bytes + offset;
}
