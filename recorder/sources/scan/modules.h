/* The ELF files that a scanned process has loaded, and what they mean for the scan. */
#pragma once

#include "recorder/sources/scan/snapshot/spans.h"
#include "recorder/system/memory_map.h"
#include "recorder/targets/binary.h"

struct scan_module {
	struct span span; /* of all its segments */
	uint64_t bias; /* what to add to the file's addresses */
	struct binary *binary;
	uint64_t malloc; /* the address of its function of that name, or 0 */
	const struct elf_symbol *variables;
	size_t variable_count;
	enum { ROLE_NONE, ROLE_AGENT, ROLE_GLIBC, ROLE_ALLOCATOR /* another one */ } role;
};

struct scan_modules {
	VECTOR(struct scan_module) list; /* by address */
	span_list malloc_data; /* the writable segments in which glibc's arena would be */
	const char *other_allocator; /* the path of the first module with that role, or NULL */
	const char *hiding_runtime; /* the name of one that keeps pointers in other forms */
	bool has_glibc; /* as a shared library */
	bool uses_slack; /* some module asks for the usable size of blocks, and so may fill it */
};

/* Only the main thread may call these two. Any thread may use the result. */
MUST_CHECK struct error *scan_modules_read(struct scan_modules *modules, struct binaries *binaries,
					   uint32_t tid, const memory_map *map);
void scan_modules_deinit(struct scan_modules *modules);

/* The runtime in the file that keeps pointers in forms which a scan cannot follow, or NULL. */
const char *name_hiding_runtime(const struct binary *binary);

/* NULL if the address is in none. */
const struct scan_module *scan_modules_find(const struct scan_modules *modules, uint64_t address);

/* Appends the module's writable segments. */
MUST_CHECK struct error *scan_module_add_data(const struct scan_module *module, span_list *spans);

/* Reads from the file what is at an address of a segment. Returns how many bytes there were. */
size_t scan_module_read(const struct scan_module *module, uint64_t address, void *bytes,
			size_t size);
