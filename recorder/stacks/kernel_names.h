/* Turns kernel addresses into frames of the catalog. No frame holds an address as it is. */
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
	struct map modules; /* to their ids */
	VECTOR(struct program_code) programs;
	struct map program_at; /* from an address to an index in those */
	uint64_t read_at; /* 0 before that */
	uint64_t checked_at; /* when the symbols were last known to be current */
	uint64_t modules_checked_at; /* the same for the symbols of modules alone */
	uint64_t programs_fingerprint; /* of the BPF programs that they cover */
	uint64_t modules_fingerprint;
};

void kernel_names_deinit(struct kernel_names *names);

/* Reads the symbols if they do not cover the code that was there at `time`, and if it may. */
MUST_CHECK struct error *kernel_names_update(struct kernel_names *names, uint64_t time);

/* Clears *lasting if the frame is unnamed only for now. */
MUST_CHECK struct error *kernel_names_find(struct kernel_names *names, struct catalog *catalog,
					   uint64_t address, uint64_t time, uint32_t *frame,
					   bool *lasting);
