/*
 * A 64-bit ELF file: its identity, segments, sections and symbols.
 *
 * Addresses are the file's own virtual addresses, as readelf prints them. The file is read, never
 * mapped, so one that is truncated meanwhile cannot raise SIGBUS. Damaged parts read as absent.
 */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "common/cursor.h"
#include "common/error.h"

struct elf_file;
struct go_table;

struct elf_symbol {
	const char *name;
	uint64_t address;
	uint64_t size;
	bool local;
	bool indirect; /* an IFUNC: the address is that of its resolver */
};

/*
 * Takes over the descriptor, also on failure. The error number is ELIBBAD for a 32-bit file, and
 * ENOEXEC for one that is not ELF.
 */
MUST_CHECK struct error *elf_file_open(int descriptor, struct elf_file **file);

/* Reads a copy of an image in memory. */
MUST_CHECK struct error *elf_file_open_memory(const void *image, size_t size,
					      struct elf_file **file);

void elf_file_destroy(struct elf_file *file);
DEFINE_AUTO(struct elf_file, elf_file_destroy)

Elf *elf_file_handle(const struct elf_file *file);
const GElf_Ehdr *elf_file_header(const struct elf_file *file);

/* Lower-case hexadecimal, or "" if there is none. */
const char *elf_file_build_id(const struct elf_file *file);

/* Whether it has Go's runtime, however it was linked or stripped. */
bool elf_file_is_go(const struct elf_file *file);

/* DT_SONAME, or "". */
const char *elf_file_soname(const struct elf_file *file);

const GElf_Phdr *elf_file_segments(const struct elf_file *file, size_t *count);

/* The first segment of this type, or NULL. */
const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);

/* The loaded segment whose bytes in the file hold this address, or NULL. */
const GElf_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address);

/* What to add to a file offset to get an address, for code mapped from this part of the file. */
bool elf_file_code_shift(const struct elf_file *file, uint64_t offset, uint64_t size,
			 uint64_t *shift);

/* The section with this name, or NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);

/*
 * Returns up to `size` bytes at an address, and fewer at the end of a segment. They live as long as
 * the file does.
 */
struct cursor elf_file_read(const struct elf_file *file, uint64_t address, uint64_t size);

/* Every defined function of .symtab and .dynsym, by address, aliases included. */
MUST_CHECK struct error *elf_file_functions(struct elf_file *file,
					    const struct elf_symbol **symbols, size_t *count);

/* The same for variables, other than thread-local ones. */
MUST_CHECK struct error *elf_file_variables(struct elf_file *file,
					    const struct elf_symbol **symbols, size_t *count);

/* The symbol of such a list whose extent holds the address, under its plainest name, or NULL. */
const struct elf_symbol *elf_symbol_at(const struct elf_symbol *symbols, size_t count,
				       uint64_t address);

/* A function of this name, or NULL. */
MUST_CHECK struct error *elf_file_function_named(struct elf_file *file, const char *name,
						 const struct elf_symbol **symbol);

/* The table of go_table.h, which the file owns; or NULL. */
MUST_CHECK struct error *elf_file_go_table(struct elf_file *file, struct go_table **table);

/*
 * The function whose extent holds the address, under its plainest name, or NULL. Where no symbol
 * covers it, Go's table is asked.
 */
MUST_CHECK struct error *elf_file_function_at(struct elf_file *file, uint64_t address,
					      const struct elf_symbol **symbol);

/*
 * The last symbol up to the address, if it has no size and is in the same section of code; or NULL.
 * Assemblers leave sizes out. A function that was stripped may lie in between.
 */
MUST_CHECK struct error *elf_file_unsized_function_before(struct elf_file *file, uint64_t address,
							  const struct elf_symbol **symbol);
