/*
 * The injected agent as the recorder sees it from outside.
 *
 * It takes one stretch of the target's addresses: its code, which is a mapping of a memory file;
 * its variables; and a page for the registry. The code and the registry stay for good, since a
 * thread may be suspended in a patch for any time. The variables are zeroed between recordings.
 */
#pragma once

#include <time.h>

#include "recorder/agent/injection/lobby.h"
#include "recorder/agent/injection/patch.h"
#include "recorder/agent/module_tables.h"

#define AGENT_FILE "reel-agent"

enum {
	MAX_PATCH_AREAS = 64,
	PATCH_AREA_SIZE = 128 << 10,
	MAX_KNOWN_MODULES = 2048,
	/* The first entries for threads are variables, and the others are mapped when needed. */
	FIRST_THREADS = 1024,
	MORE_THREADS = 32768,
	MAX_KNOWN_THREADS = FIRST_THREADS + MORE_THREADS,
	MAX_NOTED_MAPPINGS = 3072, /* each writer may have two */
	SPARE_CODE_SIZE = 2048, /* in the agent, and at the end of each patch area */
};

struct address_range {
	uint64_t start;
	uint64_t size;
};

/* Only recorders use this. */
struct registry {
	uint64_t build; /* tells this agent from that of another version of Reel */
	uint64_t lobby; /* this and the next are mapped for one recording, or 0 */
	struct address_range unwind_tables;
	/* Areas are filled from their start, and a patch never changes once it is counted. */
	struct patch_area_use {
		uint64_t start;
		uint64_t count;
	} areas[MAX_PATCH_AREAS];
};

/* The end of the registry's page is the agent's own, for what must outlast its variables. */
enum {
	PLACE_OF_PYTHON_HOOKS = MACHINE_LARGEST_PAGE - 256,
	PLACE_OF_MORE_THREADS = MACHINE_LARGEST_PAGE - sizeof(uint64_t),
};

/* One executable mapping of a loaded ELF file. */
struct known_module {
	struct address_range code;
	uint64_t bias;
	uint64_t entry;
	uint64_t segments;
	uint64_t segment_count;
	uint64_t checksum; /* of the segments' headers, by which the agent sees that it has gone */
	uint64_t tables; /* a run of struct module_tables that ends with a size of 0; or 0 */
};

/* The recorder fills the table that is not in use, and then counts the version up. */
struct known_modules {
	uint64_t version;
	struct module_table {
		uint64_t count;
		struct known_module modules[MAX_KNOWN_MODULES]; /* by address */
	} tables[2];
};

/* What the recorder tells the agent. */
struct orders {
	struct lobby *lobby; /* NULL between recordings, and then the agent touches no mapping */
	struct seating seating;
	struct preload_settings settings;
	uint32_t pid; /* in its own namespace, of the process that the agent was loaded into */
	uint32_t page_size;
	bool has_foreign_pids; /* which the recorder can look up only while the process lives */
	void **more_threads; /* a word that outlasts the variables, as the mapping does */
	uint64_t main_stack_top;
	int (*clock_gettime)(clockid_t clock, struct timespec *time); /* the vDSO's, or NULL */
	const char *single_threaded;
	char program[200]; /* for warnings */
};

/* The start of what the agent keeps for a thread. */
struct thread_mark {
	uintptr_t pointer;
	uint32_t tid; /* 0 if the entry is free */
	uint32_t depth; /* how many of the thread's calls may be using the agent's memory */
};

/* What the agent tells the recorder. */
struct accounts {
	uint64_t unlisted_calls; /* of threads that found no entry */
	uint64_t threads_used[MAX_KNOWN_THREADS / 64];
	uint64_t mapping_count;
	struct address_range mappings[MAX_NOTED_MAPPINGS]; /* which the recorder is to unmap */
};

/* The agent's ELF header gives this as its entry point. */
struct agent_layout {
	const struct orders *orders;
	const struct accounts *accounts;
	const bool *is_active; /* the engine has started, and has not stopped */
	const struct known_modules *modules;
	const uint8_t *spare_code; /* SPARE_CODE_SIZE zeroes, for the recorder's system calls */
	const uint8_t *filter;
	const struct gate_line *lines;
	const void *threads;
	size_t thread_size;
	void (*thunk)(void);
	void (*handle)(struct entry_state *state);
	void *(*glibc_malloc)(size_t size, const struct injected_patch *patch);
	void (*glibc_free)(uintptr_t block, const struct injected_patch *patch);
};
