/*
 * An ELF file that may hold debug information. Its path can come from a trace or from another file,
 * so nothing but a regular file on an ordinary file system is ever opened.
 *
 * The file is mapped, so that only the parts in use are read. Use it only in a worker, because a
 * mapped file that someone truncates raises SIGBUS.
 */
#pragma once

#include <sys/stat.h>

#include "common/elf_file.h"
#include "common/vector.h"

struct debug_file {
	struct elf_file *elf;
	char *path; /* as it was found, with the sysroot in front */
	char *real_path; /* with symbolic links resolved */
	struct stat status;
	uint8_t *image;
	VECTOR(void *) expanded; /* sections that were decompressed */
	VECTOR(uint64_t) section_addresses; /* of a relocatable file, by section index */
	char dwz_checksum[129];
};

struct address_range {
	uint64_t start;
	uint64_t end;
};

/*
 * Opens `path` inside the folder `root`, or as it is if `root` is NULL. If nothing is there, *file
 * is NULL.
 */
MUST_CHECK struct error *debug_file_open(const char *root, const char *path,
					 struct debug_file **file);
void debug_file_destroy(struct debug_file *file);
DEFINE_AUTO(struct debug_file, debug_file_destroy)

/* Returns the build id, or for a DWARF 5 dwz file the checksum that serves as one. */
const char *debug_file_id(const struct debug_file *file);

/* Whether the section is there and has contents, compressed or not. */
bool debug_file_has(const struct debug_file *file, const char *section);

/* Gives a section decompressed and relocated, or empty if it is absent. Nothing is cached. */
MUST_CHECK struct error *debug_file_section(struct debug_file *file, const char *name,
					    struct cursor *contents);

/* Returns the range from the file's first executable section to its last. */
struct address_range debug_file_code(const struct debug_file *file);

/*
 * Names the dwz file, into which dwz has moved the DWARF that several debug files share. DWARF 5
 * calls it a supplementary object file.
 */
struct dwz_link {
	const char *path; /* NULL if there is none */
	char id[129];
};

struct dwz_link debug_file_dwz_link(struct debug_file *file);

/* Gives the ELF file that MiniDebugInfo keeps in .gnu_debugdata, or NULL. */
MUST_CHECK struct error *debug_file_mini_symbols(struct debug_file *file,
						 struct elf_file **symbols);
