/*
 * What a trace's mappings say about the stacks in glibc's cache, each of which keeps the
 * thread-local data of a thread that is gone.
 *
 * The preloaded agent records a stack from pthread_create until the thread is joined, so there it
 * is known how many threads are left. The other ways in see glibc's own mmap, which stays while
 * the stack is cached; there, what does not fit into the cache is left.
 */
#pragma once

#include "analyzer/playback/playback.h"
#include "common/map.h"

/* A trace does not say when a thread ends, so this many from one site are taken to be running. */
enum { RUNNING_THREADS = 64 };

struct thread_stacks {
	const struct playback *playback;

	/* The rest is private. */
	bool sees_joins;
	bool saw_checkpoint;
	VECTOR(struct mapping_site {
		uint64_t largest;
		uint64_t live;
		uint64_t live_bytes;
		uint32_t stack; /* for glibc's own mappings, of the caller of pthread_create */
		uint32_t next; /* of the same image, plus one */
		bool is_glibc;
	}) sites;
	/* These give an index in `sites`, plus one. */
	struct map first_of_image;
	struct map by_stack;
	struct map by_address;
	struct map creators; /* the stacks that call pthread_create */
};

/* Joins the playback. `stacks` must not move afterwards. */
MUST_CHECK struct error *thread_stacks_init(struct thread_stacks *stacks,
					    struct playback *playback);
void thread_stacks_deinit(struct thread_stacks *stacks);

/* Tells threads' stacks from other mappings while the trace plays. A zeroed one is ready. */
struct thread_creators {
	struct map frames; /* that call pthread_create */
	uint32_t stacks_seen;
};

/* Learns from the stacks that the catalog has gained. */
MUST_CHECK struct error *thread_creators_update(struct thread_creators *creators,
						const struct catalog *catalog);

enum mapping_use { USE_THREAD, USE_OTHER, USE_UNKNOWN };

/* Whether pthread_create made the mapping that was recorded with this stack. */
enum mapping_use thread_creators_judge(const struct thread_creators *creators,
				       const struct playback *playback, uint32_t stack);

/* How many threads are running or were never joined. */
enum threads_left {
	THREADS_NONE_LEFT,
	THREADS_FEW_LEFT, /* no more than RUNNING_THREADS, as far as can be told */
	THREADS_MANY_OR_UNKNOWN,
};

/* Of the threads that were made on the way to `call`, or of the whole process for CALL_EMPTY. */
enum threads_left thread_stacks_left(const struct thread_stacks *stacks, uint32_t image,
				     uint32_t call);
