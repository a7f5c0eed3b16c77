/*
 * The memory file that an injected process shares with the recorder, and passes on to its forks.
 *
 * Its first pages are the lobby, where processes leave notes. The rest is divided into seats, each
 * laid out as the memory file of protocol.h. A process reaches its seat from the lobby's mapping,
 * so it needs no descriptor, socket or file system, and a child is recorded without waiting.
 */
#pragma once

#include "recorder/agent/protocol.h"
#include "recorder/agent/wakeup.h"

#define LOBBY_FILE "reel-heap"

enum { MAX_NOTES = 1024, MAX_SEATS = 16384 };

enum note_kind {
	NOTE_GREETING = 1,
	NOTE_FORKED, /* the thread has forked `child` */
	NOTE_EXEC, /* the thread is about to run `path`, and waits to be followed */
	NOTE_EXEC_FAILED,
	NOTE_LOADER, /* libraries have come or gone, and the thread waits for their patches */
};

struct note_text {
	uint32_t kind; /* enum note_kind */
	uint32_t tid; /* in the process's own pid namespace, as the greeting's pids are */
	uint64_t stamp; /* 0 before the engine has started */
	/* Other kinds of notes fill in only `pid`, and the `key` of the memory's owner or 0. */
	struct preload_greeting greeting;
	uint32_t has_foreign_pids; /* as in struct orders */
	uint32_t seat;
	uint32_t child;
	int32_t folder; /* the descriptor that `path` starts from */
	uint64_t path; /* its address */
};

struct note {
	/* The agent makes this odd once the text is whole, and the recorder even as it answers. */
	uint32_t turn;
	uint32_t is_abandoned; /* its writer has stopped waiting */
	struct note_text text;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): each side has its own cache line
struct lobby {
	/* The recorder writes these: */
	uint32_t lease; /* a robust futex, so the kernel marks it when the recorder dies */
	uint32_t is_open; /* until then, calls of the allocator are only passed on */
	alignas(64) uint64_t heartbeat;

	/* Agents write these: */
	alignas(64) struct wakeup bell;
	uint32_t posted; /* counts the notes */
	uint32_t turned_away; /* counts the processes that found no free note */
	struct wakeup answer;
	struct wakeup has_room; /* for notes */

	/* Agents set these bits, and the recorder clears them. */
	uint64_t notes_taken[MAX_NOTES / 64];
	uint64_t seats_taken[MAX_SEATS / 64];
	alignas(MACHINE_LARGEST_PAGE) struct note notes[MAX_NOTES];
};

/* How the file is divided. Each side has a copy of its own. */
struct seating {
	uint64_t seat_size;
	uint32_t seat_count;
	uint32_t block_count;
	uint32_t limit; /* enum limit: what has kept that count low, if anything */
};

static inline uint64_t seat_offset(const struct seating *seating, uint32_t seat)
{
	return sizeof(struct lobby) + seat * seating->seat_size;
}
