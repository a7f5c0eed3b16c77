/*
 * What the agent, libreel-heap.so, and the recorder exchange.
 *
 * Each process image makes a sealed memory file, and sends it with a greeting to the recorder's
 * abstract socket. It keeps no descriptor. From then on, its threads write records into the rings
 * of that memory (ring/area.h), and the recorder polls them. Neither side trusts what it reads
 * there.
 */
#pragma once

#include <assert.h>
#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "format/event.h"
#include "recorder/agent/wakeup.h"

#define PRELOAD_LIBRARY "libreel-heap.so"
#define PRELOAD_VARIABLE "REEL_HEAP"

enum { PRELOAD_VERSION = 6 };

/* Under a seccomp filter a thread cannot ask for its id, and takes one above the kernel's. */
enum { FIRST_MADE_UP_TID = 1 << 22 };

/* PRELOAD_VARIABLE holds these, as hexadecimal numbers that each end in a comma. */
struct preload_settings {
	uint64_t version;
	uint64_t socket;
	uint64_t secret; /* anyone can find the socket, but not read the environment */
	uint64_t recorder_uid;
	uint64_t recorder_pid;
	uint64_t procfs_device; /* of the /proc in which the recorder has that pid */
	uint64_t sample_interval;
	uint64_t block_count; /* what an area should have, where the process's limits allow it */
	uint64_t counts_cycles; /* stamps are the CPU's cycles, else nanoseconds */
	uint64_t tried_filters; /* how many seccomp filters are known to allow patches */
	uint64_t counts_allocator; /* a uprobe may come to stand on an allocator function */
	uint64_t origin; /* what stamps count from */
	uint64_t scans; /* the recorder scans each process as it ends */
	uint64_t python_objects;
};

enum { PRELOAD_SETTING_COUNT = sizeof(struct preload_settings) / sizeof(uint64_t) };

/*
 * A descriptor that waits in a socket counts against its sender's user, who can pass no others once
 * there are too many. So the socket for memory has a short queue, at which processes wait. One that
 * cannot send its memory says why at the other socket, whose queue is long.
 */
enum preload_socket { SOCKET_FOR_MEMORY, SOCKET_FOR_EXCUSES, PRELOAD_SOCKET_COUNT };

static inline socklen_t preload_address(const struct preload_settings *settings,
					enum preload_socket socket, struct sockaddr_un *address)
{
	static const char prefix[] = "\0reel-heap-";

	address->sun_family = AF_UNIX;
	char *at = mempcpy(address->sun_path, prefix, sizeof(prefix) - 1);
	for (int shift = 60; shift >= 0; shift -= 4)
		*at++ = "0123456789abcdef"[(settings->socket + socket) >> shift & 15];
	return at - (char *)address;
}

struct preload_greeting {
	uint64_t secret;
	uint64_t key; /* names this image */
	uint64_t parent_key; /* of the image that it was forked from, or 0 after an exec */
	uint32_t pid; /* this and `parent_pid` are in the process's own pid namespace */
	uint32_t parent_pid;
	int32_t failure; /* an errno value, if no memory comes along */
	char name[16];
};

/* These define the draws and the filter of engine/sampling.h, which a patch's gate uses too. */
#define DRAW_MULTIPLIER 0xf1357aea2e62a9c5
enum { FILTER_SIZE = 1 << 14, FILTER_SHIFT = 4, FILTER_MIX_SHIFT = 14 };

/* Why the agent cannot record a program. */
enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_STATIC,
	OBSTACLE_PRIVILEGED,
	OBSTACLE_32_BIT,
	OBSTACLE_OTHER_LOADER,
	OBSTACLE_SANITIZER,
	OBSTACLE_UNREADABLE,
	OBSTACLE_TOO_LARGE,
	OBSTACLE_NO_LIBRARY,
	OBSTACLE_NO_SOCKET,
	OBSTACLE_NO_DESCRIPTOR,
	OBSTACLE_SECCOMP,
	OBSTACLE_NO_CLOCK,
	OBSTACLE_ENVIRONMENT,
	/* These keep only some calls from being seen, for want of a patch or a hook: */
	OBSTACLE_PATCH_UNMOVABLE,
	OBSTACLE_PATCH_INLINED,
	OBSTACLE_PATCH_CHANGED,
	OBSTACLE_PATCH_COUNTED,
	OBSTACLE_PATCH_THREADS,
	OBSTACLE_PATCH_NO_ROOM,
	OBSTACLE_PATCH_UNREADABLE,
	OBSTACLE_PATCH_TOO_LARGE,
	OBSTACLE_PATCH_OLD_LOADER,
	OBSTACLE_PATCH_FILTERED,
	OBSTACLE_PATCH_MDWE,
	OBSTACLE_PATCH_REFUSED,
	OBSTACLE_PYTHON_HOOKED,
	OBSTACLE_COUNT,
	OBSTACLE_BEING_WRITTEN =
		0xff, /* marks a struct preload_unseen that a thread is filling in */
};

static inline bool obstacle_is_for_patches(enum obstacle obstacle)
{
	return obstacle >= OBSTACLE_PATCH_UNMOVABLE && obstacle < OBSTACLE_COUNT;
}

/*
 * Whether the agent is to be left out of the program's environment. A static program keeps it
 * there, and so passes it on to the programs that it runs.
 */
static inline bool obstacle_bars_agent(enum obstacle obstacle)
{
	return obstacle && obstacle != OBSTACLE_STATIC && !obstacle_is_for_patches(obstacle);
}

enum {
	/* How many stacks a ring can refer to at a time: at first, and once it is busy. */
	FEW_STACK_SLOTS = 1 << 8,
	MANY_STACK_SLOTS = 1 << 15,
	UNSEEN_SLOTS = 8,
	SPAWNED_SLOTS = 16,
	PRELOAD_MAX_TEXT = 4400, /* a line of /proc/PID/maps fits */
};

/* Why the agent has dropped an event. */
enum loss_cause {
	LOSS_INTERRUPTED, /* a signal handler interrupted another that had the last writer */
	LOSS_STALLED, /* the ring was full, and the recorder made no progress */
	LOSS_CRAMPED, /* the same, and the process's limits had kept the ring from growing */
	LOSS_NO_TURN, /* the thread had no writer of its own, and none was given back */
	LOSS_NO_MEMORY, /* no writer could be mapped for it */
	LOSS_SEGMENT, /* the size of a System V segment could not be asked, or not be kept */
	LOSS_CAUSE_COUNT,
};

/* What keeps the agent from mapping more memory. */
enum limit {
	LIMIT_UNKNOWN,
	LIMIT_ADDRESS_SPACE,
	LIMIT_DATA,
	LIMIT_LOCKED_MEMORY,
	LIMIT_FILE_SIZE,
	LIMIT_SECCOMP,
	LIMIT_COUNT,
};

/* A program that the agent cannot follow into, or the calls that it could not patch. */
struct preload_unseen {
	uint32_t obstacle; /* the recorder sets it back to 0 */
	char program[252];
};

/* The values of `leaving` during an exec: the new program is expected to greet, or is not. */
enum { LEAVING_FOR_SEEN = 1, LEAVING_FOR_UNSEEN };

/* The value of `leaving_frame` once the scan is over, or given up on. */
enum { FRAME_MAY_LEAVE = 1 };

/*
 * If the recorder scans, a page that starts with this lies before each private mapping of the
 * agent's. Those hold the addresses of blocks, and must not count as the program's.
 */
struct private_mark {
	uint64_t seal; /* PRIVATE_SEAL plus the mark's address */
	uint64_t size; /* of the mapping with this page */
};

#define PRIVATE_SEAL UINT64_C(0x7c91e3a55b02d46f)

/* The beginning of the memory file. The area of the rings follows. */
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache line
struct preload_memory {
	/* The recorder writes these: */
	uint64_t heartbeat; /* changes while the recorder makes progress */
	uint32_t closed; /* no more events are wanted */

	/* The agent writes these: */
	alignas(64) uint64_t lost[LOSS_CAUSE_COUNT];
	uint64_t waited_stamps; /* by all threads, for room in their rings */
	uint64_t python_frames; /* that they have walked */
	uint64_t python_hooked_at; /* the stamp at which --python-objects was first tried, or 0 */
	uint32_t limit; /* enum limit, for the latest loss that had to do with one */
	uint32_t exit_status; /* as wait(2) encodes it, plus one */
	uint32_t leaving;
	/* The frame in which a thread waits for the last scan, or 0. Both sides write it. */
	uint64_t leaving_frame;
	struct wakeup may_leave;
	/* Children of vfork and posix_spawn, by pid modulo the count. The recorder clears them. */
	uint32_t spawned[SPAWNED_SLOTS];
	uint32_t unseen_count; /* includes the programs that found no slot in `unseen` */
	struct preload_unseen unseen[UNSEEN_SLOTS];
};

/* A record's first word has its stamp, two event flags and its kind. These words follow: */
enum record_kind {
	RECORD_FREE, /* address */
	RECORD_MALLOC = BY_MALLOC, /* address; size << 16 | stack slot */
	RECORD_CALLOC = BY_CALLOC, /* this and the next two are as RECORD_MALLOC */
	RECORD_ALIGNED = BY_ALIGNED,
	RECORD_NEW = BY_NEW,
	RECORD_REALLOC = BY_REALLOC, /* as RECORD_MALLOC; then the address that it replaces, or 0 */
	RECORD_REALLOC_FREE, /* address */
	RECORD_MAP, /* as RECORD_MALLOC */
	RECORD_UNMAP, /* address; size << 16 */
	/* The others have: detail << 16 | size in bytes; then those bytes, padded to words. */
	RECORD_STACK, /* addresses, outermost first; the detail is a stack_detail */
	RECORD_THREAD, /* the name of the thread that writes from here on; the detail is its tid */
	RECORD_ARGUMENTS, /* each ended by a NUL */
	RECORD_CODE, /* a line of /proc/self/maps, or nothing if the recorder is to look itself */
	RECORD_PYTHON_PLACE, /* the start of a struct python_place */
	RECORD_PYTHON_STACK, /* words, innermost first; the detail is a python_stack_detail */
};

enum { RECORD_KIND_MASK = 15, RECORD_FLAGS_SHIFT = 4, RECORD_STAMP_SHIFT = 6 };
enum { RECORD_LOW_BITS = 16, RECORD_LOW_MASK = 0xffff };

static inline bool record_is_event(enum record_kind kind)
{
	return kind < RECORD_STACK;
}

static inline bool record_makes_block(enum record_kind kind)
{
	return kind >= RECORD_MALLOC && kind <= RECORD_REALLOC;
}

/* The length of an event's record, its first word included. */
static inline size_t record_event_words(enum record_kind kind)
{
	return 3 - (kind == RECORD_FREE || kind == RECORD_REALLOC_FREE) + (kind == RECORD_REALLOC);
}

static_assert((EVENT_LATE | EVENT_UNCERTAIN) < 1 << (RECORD_STAMP_SHIFT - RECORD_FLAGS_SHIFT) &&
		      (int)RECORD_PYTHON_STACK <= RECORD_KIND_MASK,
	      "the flags and the kind must fit below the stamp");
static_assert(MANY_STACK_SLOTS - 1 <= RECORD_LOW_MASK && (int)PRELOAD_MAX_TEXT <= RECORD_LOW_MASK &&
		      UNWIND_MAX_FRAMES * 8 <= RECORD_LOW_MASK,
	      "a slot or a size must fit in a word's low bits");

/* In a RECORD_STACK, this stands for a frame of the agent's own, which is left out. */
enum { ADDRESS_IN_AGENT = 1 };

union stack_detail {
	uint64_t bits;
	struct {
		uint16_t slot;
		uint16_t shared; /* outer frames that it has in common with the ring's last stack */
		uint8_t cut;
	};
};

/* `slot` gets the stack of `native_slot`, with the Python frames put in. */
union python_stack_detail {
	uint64_t bits;
	struct {
		uint16_t slot;
		uint16_t native_slot;
		uint8_t cut;
	};
};
