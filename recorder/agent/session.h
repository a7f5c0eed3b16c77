/*
 * The agent's state in one process, and its connection to the recorder.
 *
 * Nothing in the agent allocates, waits for a lock of the target's, or changes errno.
 */
#pragma once

#include <sys/single_threaded.h>

#include "common/macros.h"
#include "recorder/agent/protocol.h"

#define EXPORT __attribute__((visibility("default")))
#define HIDDEN __attribute__((visibility("hidden")))

struct session {
	/*
	 * These two decide which calls take the fast path, straight to the allocator: an allocation
	 * that a draw against the interval rejects, which none does at 0, and, if `skips_frees`, a
	 * free that the filter rejects.
	 */
	uint64_t fast_path_interval;
	bool skips_frees;

	bool started;
	bool active; /* a recorder wants events */
	bool confined; /* a seccomp filter is in place, so any system call may be fatal */
	struct preload_settings settings;
	struct preload_memory *memory;
	uint64_t key; /* names this process image to the recorder */
	uint32_t pid;
	uint64_t clock_offset; /* of the time namespace */
	uint64_t main_stack_size;
	const char *library; /* the agent's own path */
	char variable[sizeof(PRELOAD_VARIABLE) + PRELOAD_SETTING_COUNT * 17 + 1];
};

/* MADV_WIPEONFORK zeroes this page in every child, also in one that libc's fork did not make. */
struct own_state {
	/* A thread that has seen another revision refreshes its writer. 0 reveals a new child. */
	alignas(MACHINE_PAGE_SIZE) uint64_t revision;
	uint32_t joining; /* one thread of a new child is greeting the recorder, or has */
	uint64_t given_up_at; /* the recorder's heartbeat, plus one, when waiting for it failed */
	uint64_t large_rings_taken[1];
	uint64_t small_rings_taken[SMALL_RINGS / 64];
};

static_assert(LARGE_RINGS <= 64 && SMALL_RINGS % 64 == 0, "each ring has a bit above");

/* A call into the allocator that has not returned, or was left by a jump. */
struct open_call {
	const struct frame_record *frame;
	uint64_t return_address;
	const void *function;
};

enum thread_state { THREAD_OUTSIDE, THREAD_RECORDING, THREAD_LOOKING_UP };

struct thread {
	uint64_t random; /* 0 until it is seeded */
	struct open_call call;
	struct writer *writer;
	uint64_t revision; /* the last of `own.revision` that it has seen */
	uint64_t key; /* of the image that `writer` and `tid` belong to */
	uint64_t last_stamp;
	uint8_t state; /* enum thread_state */
	bool keeps_writer; /* rather than borrowing one for each event */
	bool exiting;
	uint32_t pending_releases;
	uint32_t borrowings;
	uint32_t tid;
	char name[16];
	/* The part of its own stack that is known to be readable. */
	uint64_t stack_low;
	uint64_t stack_high;
	uint64_t stack_floor; /* anything below is another stack */
};

extern HIDDEN struct session session;
extern HIDDEN struct own_state own;
extern HIDDEN _Thread_local struct thread self;

/* Every hook may call this, since other libraries' constructors can run before the agent's. */
void session_start(void);

/* Tells the recorder of this process if it is a new child. Returns whether to record. */
bool session_follow_fork(void);

/* False in a child of vfork, which shares its parent's memory, and under a seccomp filter. */
static inline bool session_is_own_process(void)
{
	return !session.confined && SYSTEM_CALL(getpid) == session.pid;
}

/* Ends recording in this process and its later children. Nothing can start it again. */
void session_stop(void);

/* Whether a new image would reach the recorder. */
bool session_is_reachable(void);

/* Tells the recorder that a program goes unrecorded, and why. */
void session_report_unseen(enum obstacle obstacle, const char *program);
void session_count_loss(void);

/* Makes each thread look at its name and its caches again before its next event. */
void session_refresh_threads(void);

/* The monotonic clock in nanoseconds, less the offset of the process's time namespace. */
uint64_t session_read_clock(void);

static inline uint64_t session_stamp(void)
{
	if (UNLIKELY(!session.settings.counts_cycles))
		return session_read_clock() - session.settings.origin;
	if (!__libc_single_threaded)
		finish_earlier_instructions();
	return read_cycles() - session.settings.origin;
}

/* A variable's value, or NULL. getenv will not do, since some programs define their own. */
const char *environment_value(char *const *environment, const char *name);

/* Returns zeroed pages that the target's allocator knows nothing of, or NULL. */
void *map_private_memory(size_t size);

/* Reads lower-case digits and the character that must end them. strtoull needs a locale. */
static inline bool read_hexadecimal(const char **text, char end, uint64_t *value)
{
	const char *at = *text;
	for (*value = 0; (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f'); at++)
		*value = *value << 4 | (*at <= '9' ? *at - '0' : *at - 'a' + 10);
	*text = at + 1;
	return *at == end;
}
