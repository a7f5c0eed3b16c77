/*
 * Turns kernel addresses into frames of the catalog, which hold offsets and so do not reveal KASLR.
 */
#pragma once

#include "common/map.h"
#include "recorder/kernel/symbols.h"

/* A function of a BPF program. */
struct program_code {
	uint32_t id;
	uint32_t size;
	uint64_t loaded_at;
};

/* A zeroed one is ready for use. The symbols are read when the first is needed. */
struct kernel_names {
	struct kernel_symbols symbols;
	struct map frames; /* address to frame id, in the kernel proper */
	struct map modules; /* from the address of a module's name to its id */
	VECTOR(struct program_code) programs;
	struct map program_at; /* from a function's address to its index in `programs` */
	uint64_t read_at; /* when the symbols were read, or 0 */
	uint64_t checked_at; /* when the symbols were last known to be current */
	uint64_t modules_checked_at; /* the same for the symbols of modules alone */
	uint64_t programs_fingerprint; /* of the BPF programs that they cover */
	uint64_t modules_fingerprint;
};

void kernel_names_deinit(struct kernel_names *names);

/* Empties the caches of ids, before a sweep of the catalog. */
void kernel_names_forget_rows(struct kernel_names *names);

/* Reads the symbols unless they cover the code that was there at `time`, or were just read. */
MUST_CHECK struct error *kernel_names_update(struct kernel_names *names, uint64_t time);

/* Clears *lasting if the frame is unnamed only for now. */
MUST_CHECK struct error *kernel_names_find(struct kernel_names *names, struct catalog *catalog,
					   uint64_t address, uint64_t time, uint32_t *frame,
					   bool *lasting);
