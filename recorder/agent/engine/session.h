/*
 * The engine's state in one process: how it starts, follows forks and stops.
 *
 * Nothing in the agent allocates, waits for a lock of the target's, or changes errno.
 */
#pragma once

#include <linux/futex.h>
#include <time.h>

#include "common/macros.h"
#include "recorder/agent/engine/thread.h"
#include "recorder/agent/protocol.h"
#include "recorder/agent/ring/area.h"

#define HIDDEN __attribute__((visibility("hidden")))

/* A loaded ELF file. Without `segments`, its frames are guessed by their frame pointers. */
struct code_module {
	uintptr_t key; /* no other module has it until code_notice_unloading is told of it */
	uint64_t start;
	uint64_t end;
	uint64_t bias;
	uint64_t entry;
	const Elf64_Phdr *segments;
	size_t segment_count;
	const struct unwind_tables *tables; /* what its segments do not lead to, or NULL */
};

/* What a courier has to remember between its two steps. */
struct delivery {
	long channel;
	long memory;
};

/* How a process image reaches the recorder. Each function returns 0 or a negated errno value. */
struct courier {
	/* Provides the shared memory, through shared_memory.h. */
	long (*prepare)(struct delivery *delivery);
	long (*greet)(const struct delivery *delivery, const struct preload_greeting *greeting);
	/* Sends a greeting without memory, so that the process is named as unseen. */
	long (*excuse)(const struct preload_greeting *greeting);
};

/* What the engine needs from the code that has brought it into the process. */
struct host {
	const struct courier *courier;
	/* A robust futex that the recorder holds while it wants events, or NULL. */
	const uint32_t *lease;
	/* Is told of each mapping that the engine keeps. It may be NULL. */
	void (*note_mapping)(const void *start, size_t size);
	/* True until the process starts a thread. NULL if the host cannot tell. */
	const char *single_threaded;
	int (*clock_gettime)(clockid_t clock, struct timespec *time);
	/* Returns whether writer_end_thread is now sure to be called when the thread exits. */
	bool (*watch_exit)(struct thread *thread);
	/* It may be called in any thread and any signal handler, and must not wait. */
	bool (*find_module)(uint64_t address, struct code_module *module);
	/* NULL if the recorder knows the arguments and the modules without being told. */
	char *const *arguments;
	uint64_t program_code; /* an address in the program, unless that is the lowest code */
	uintptr_t main_stack_top;
	/* The frames in this code are the agent's, and no stack shows them. */
	uintptr_t code_start;
	size_t code_size;
	struct python_hooks *python_hooks; /* may be NULL unless --python-objects is given */
};

struct session {
	/*
	 * These two decide which calls take the fast path, straight to the allocator: an allocation
	 * that a draw against the interval rejects, which none does at 0, and, while `skips_frees`
	 * is 1 rather than less, a free that the filter rejects.
	 */
	uint64_t fast_path_interval;
	int32_t skips_frees;
	/* The host sets this if short_path.h applies, and malloc and free make no nested calls. */
	bool takes_short_path;

	bool active; /* a recorder wants events */
	bool confined; /* a seccomp filter is in place, so any system call may be fatal */
	const char *single_threaded; /* never NULL */
	struct host host;
	struct preload_settings settings;
	struct preload_memory *memory;
	uint64_t key; /* names this process image to the recorder */
	uint32_t pid;
	uint64_t clock_offset; /* of the time namespace */
	uint64_t main_stack_size;
};

/* Threads take turns with so many rings, and keep none of them. */
enum { SHARED_RING_COUNT = 64 };

/* MADV_WIPEONFORK zeroes this page in every child, also in one that libc's fork did not make. */
struct own_state {
	/* A thread that has seen another revision refreshes its writer. 0 reveals a new child. */
	alignas(MACHINE_LARGEST_PAGE) uint64_t revision;
	uint32_t uses_spare_stack;
	uint32_t joining; /* one thread of a new child is greeting the recorder, or has */
	uint64_t given_up_at; /* the recorder's heartbeat, plus one, when waiting for it failed */
	uint64_t rings_taken[MAX_RINGS / 64]; /* but for the shared ones */
	uint32_t borrowers[SHARED_RING_COUNT]; /* the tid of the thread that has each of those */
	struct wakeup has_writer;
	uint32_t writers_given_up_at; /* the ticket with which waiting for a writer failed */
	uint8_t writers_loss_cause; /* and why */
	uint32_t busy_writers;
};

extern HIDDEN struct session session;
extern HIDDEN struct own_state own;

/*
 * Greets the recorder, and returns whether to record. If not, the session has stopped. After a stop
 * it can start afresh, provided that no thread is still inside the engine.
 */
bool session_start(struct thread *thread, const struct preload_settings *settings,
		   const struct host *host);

/* Tells the recorder of this process if it is a new child. Returns whether to record. */
bool session_follow_fork(struct thread *thread);

/* False in a child of vfork, which shares its parent's memory, and under a seccomp filter. */
static inline bool session_is_own_process(void)
{
	return !session.confined && SYSTEM_CALL(getpid) == session.pid;
}

static inline bool lease_has_ended(const uint32_t *lease)
{
	return LOAD(*lease) & FUTEX_OWNER_DIED;
}

/* Whether the recorder is known to want no more events. */
static inline bool session_is_dismissed(void)
{
	return LOAD(session.memory->closed) ||
	       (session.host.lease && lease_has_ended(session.host.lease));
}

/* Ends recording in this process and its later children. */
void session_stop(void);

/* Tells the recorder that a program goes unrecorded, and why. */
void session_report_unseen(enum obstacle obstacle, const char *program);

void session_count_loss(enum loss_cause cause);

/* Makes each thread look at its name and its caches again before its next event. */
void session_refresh_threads(struct thread *thread);

static inline bool session_is_single_threaded(void)
{
	return *session.single_threaded;
}

/* Both of these are false if the host cannot tell. */
static inline bool session_has_started_threads(void)
{
	return session.host.single_threaded && !session_is_single_threaded();
}

/* The monotonic clock in nanoseconds, less the offset of the process's time namespace. */
uint64_t session_read_clock(void);

/* Only where the settings have `counts_cycles`. */
static inline uint64_t session_stamp_in_cycles(void)
{
	uint64_t cycles = session_is_single_threaded() ? read_cycles() : read_cycles_in_order();
	return cycles - session.settings.origin;
}

static inline uint64_t session_stamp(void)
{
	if (UNLIKELY(!session.settings.counts_cycles))
		return session_read_clock() - session.settings.origin;
	return session_stamp_in_cycles();
}

static inline void session_note_mapping(const void *start, size_t size)
{
	if (session.host.note_mapping)
		session.host.note_mapping(start, size);
}

/* Returns zeroed pages that the target's allocator knows nothing of, or NULL. */
void *map_private_memory(size_t size);
void unmap_private_memory(void *memory, size_t size);
