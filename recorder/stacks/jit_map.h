/*
 * The names that a JIT gives its functions in /tmp/perf-PID.map.
 *
 * A map is a *log*, to which V8 appends each function before it runs, or a *snapshot* of the code
 * at one moment, which HotSpot writes anew on request and at its exit. Times are the recorder's
 * clock.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "common/vector.h"

struct jit_function {
	uint64_t start;
	uint64_t size;
	char *name;
	bool is_gone; /* other code has been seen in its place since the snapshot */
};

/* The map said so at `last_listed`, and had another function there by `replaced_by`. */
struct former_function {
	struct jit_function function;
	uint64_t last_listed;
	uint64_t replaced_by;
};

/* A zeroed map is empty, and stays so until it is located. */
struct jit_map {
	bool is_snapshot; /* set by the first rewriting, or by one who knows the runtime */
	uint64_t not_before; /* a file that was written outside these times is another process's */
	uint64_t not_after;
	uint64_t written_at;

	/* The rest is private. */
	bool is_located;
	int folder;
	uint64_t own_pid;
	uint64_t uid;
	FILE *file;
	struct stat status; /* at the latest look */
	uint64_t looked_at;
	off_t read_size;
	uint64_t ends_hash; /* of the first and last bytes that were read */
	void *functions; /* a tree of tsearch's, by address; none overlap */
	VECTOR(struct former_function) former; /* a ring */
	size_t former_count;
	uint64_t last_replacement;
};

void jit_map_deinit(struct jit_map *map);

/* Takes hold of the /tmp of thread `tid`, so that a map can be read there after the exit too. */
void jit_map_locate(struct jit_map *map, uint32_t tid);

/* Reads what has been written since the last call. */
MUST_CHECK struct error *jit_map_update(struct jit_map *map, bool *has_changed);

/* The function that the map has at the address now, or NULL. */
struct jit_function *jit_map_find(const struct jit_map *map, uint64_t address);

/* The function that the map had there until some moment that may be after `time`, or NULL. */
const struct former_function *jit_map_find_former(const struct jit_map *map, uint64_t address,
						  uint64_t time);
