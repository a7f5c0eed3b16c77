/*
 * The executable files that targets have mapped, each opened once however many processes share it.
 *
 * A binary stays open while it is in use, so its names and unwind data survive its deletion.
 */
#pragma once

#include <sys/stat.h>

#include "common/elf_file.h"
#include "common/unwind/rules.h"
#include "format/catalog.h"
#include "recorder/kernel/supplied_rules.h"

enum { HIDDEN_FUNCTION_COUNT = 3 };

struct binary {
	uint64_t serial; /* never given to another binary */
	uint32_t module; /* in the catalog */
	const char *path; /* the module's */
	uint32_t users;
	int descriptor; /* -1 for the vDSO */
	struct stat identity;
	struct elf_file *elf;
	bool frames_read;
	bool file_tables_read;
	struct unwind_module unwind;
	struct supplied_rules supplied; /* for all processes that map it */
	struct cursor last_segment; /* that had an FDE outside .eh_frame */
	uint64_t last_segment_address;
	struct eh_frame_index_row *built_index; /* NULL if the file has .eh_frame_hdr */
	struct eh_frame_index_row *debug_index;
	bool searched_for_allocator;
	bool searched_for_python;
	struct python_binary *python; /* or NULL */
	bool searched_for_hidden;
	uint64_t hidden_functions[HIDDEN_FUNCTION_COUNT]; /* their addresses, or 0 */
};

struct binaries {
	struct catalog *catalog;
	VECTOR(struct binary *) open; /* the least recently used come first */
	uint64_t serials;
	bool reads_suppressions;
};

void binaries_deinit(struct binaries *binaries);

/* Takes over the descriptor. The error numbers are those of elf_file_open. */
MUST_CHECK struct error *binaries_acquire(struct binaries *binaries, int descriptor,
					  const char *path, struct binary **binary);

/* The vDSO is the same in every 64-bit process, so this reads the recorder's own. */
MUST_CHECK struct error *binaries_acquire_vdso(struct binaries *binaries, struct binary **binary);

void binary_release(struct binary *binary);

/* Its unwind tables, which are read when first needed. Addresses here and below are its own. */
struct unwind_module *binary_unwind_module(struct binary *binary);

/* Those of them that its program headers do not lead to. */
struct unwind_tables binary_file_tables(struct binary *binary);

/* Its .eh_frame. The index is `built_index` if the file has none. */
const struct eh_frame *binary_frames(struct binary *binary);

/* The unwind rule at an address. A guess goes by the frame pointer. */
struct unwind_rule binary_rule(struct binary *binary, uint64_t address);

/* The same, but a guess goes by the function's instructions. */
struct unwind_rule binary_best_rule(struct binary *binary, uint64_t address);

/* The extent of the function that holds the address, by its FDE or else its symbol. */
bool binary_function_extent(struct binary *binary, uint64_t address, uint64_t *start,
			    uint64_t *size);

/* Whether the address is in a PLT stub. */
bool binary_in_plt(const struct binary *binary, uint64_t address);
