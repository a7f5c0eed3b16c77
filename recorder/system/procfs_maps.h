/* Searches a process's maps file line by line. memory_map.h keeps all of one instead. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

/* The kernel puts this after the path of a file that has been deleted. */
#define DELETED_SUFFIX " (deleted)"

/* Executable memory, as the kernel describes it. */
struct code_region {
	uint64_t start;
	uint64_t size;
	uint64_t file_offset;
	uint64_t inode;
	bool inode_is_from_stat; /* as in a line that the agent made, whose device is "0:0" */
	const char *path; /* as the process sees it; only a file's starts with one slash */
};

/* Reads a line of a maps file, which the path then points into. Returns its "rwxp", or NULL. */
const char *procfs_parse_mapping(char *line, struct code_region *region);

/* The same, but false unless the mapping is of code. */
bool procfs_parse_code_region(char *line, struct code_region *region);

/* The inode number that the recorder's own maps file has for the address, or 0. */
uint64_t procfs_own_mapping_inode(const void *address);

/* Whether the process has a mapping of a file whose path starts so. An inode of 0 is any. */
bool procfs_maps_file(uint32_t tid, const char *prefix, uint64_t inode);

/*
 * The start of `size` free bytes within `reach` of an address, or 0. It prefers the nearest below,
 * and never takes those that the heap would grow into.
 */
uint64_t procfs_find_gap(uint32_t tid, uint64_t near, uint64_t size, uint64_t reach);

typedef struct error *code_region_visitor(void *context, const struct code_region *region);

MUST_CHECK struct error *procfs_visit_code(uint32_t tid, code_region_visitor *visit, void *context);
