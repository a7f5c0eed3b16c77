/* A process's mappings, as its maps or smaps file lists them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

enum area_kind {
	AREA_ANONYMOUS, /* private */
	AREA_BREAK, /* the [heap] that brk moves */
	AREA_MAIN_STACK,
	AREA_SHARED_MEMORY,
	AREA_FILE, /* or anything else */
};

struct area {
	uint64_t start;
	uint64_t end;
	uint64_t file_offset;
	uint64_t inode;
	char *name; /* a path, a name in brackets, or "" */
	enum area_kind kind;
	bool is_readable;
	bool is_writable;
	bool is_executable;
	bool is_shared;
	bool is_reels; /* a memory file of the agent's */
	/* Only smaps tells these: */
	bool is_unreserved; /* it was mapped with MAP_NORESERVE */
	uint64_t resident_kib;
	uint64_t proportional_kib;
	uint64_t anonymous_kib;
	uint64_t uncounted_kib; /* swapped out or on hugetlbfs, and so not among the resident */
};

/* The areas come by address. One that grew while the file was read may be there twice. */
typedef VECTOR(struct area) memory_map;

void memory_map_deinit(memory_map *map);

/* Fills an empty map, or leaves it empty if the file cannot be read to its end. */
MUST_CHECK struct error *memory_map_parse(FILE *file, memory_map *map);

/* Replaces the map with a thread's "maps" or "smaps". The error number is ESRCH if it has gone. */
MUST_CHECK struct error *memory_map_read(uint32_t tid, const char *name, memory_map *map);

/* The area that holds the address, or NULL. */
const struct area *memory_map_find(const memory_map *map, uint64_t address);

static inline bool area_is_inaccessible(const struct area *area)
{
	return !area->is_readable && !area->is_writable && !area->is_executable;
}
