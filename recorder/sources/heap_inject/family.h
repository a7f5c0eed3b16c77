/*
 * The recorder's end of one lobby (injection/lobby.h), which a process shares with all its forks.
 *
 * Each has a thread of its own. That holds the lease, which the kernel ends if the recorder dies,
 * and turns the lobby's bell into a wake-up of the recorder's loop.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "common/cleanup.h"
#include "common/vector.h"
#include "recorder/agent/injection/lobby.h"
#include "recorder/agent/ring/area.h"

struct family {
	struct lobby *lobby; /* NULL until family_take_file */
	struct seating seating;
	int file;
	uint64_t inode;
	uint64_t agent; /* its base, which is the same in all members */
	uint32_t users;
	uint32_t heard; /* the lobby's `posted`, as of the last reading */
	uint32_t turned_away; /* the part of the lobby's count that is reported */

	int doorbell; /* an eventfd of the caller's */
	pthread_t thread;
	uint32_t tid;
	sem_t has_tid;
	sem_t has_lobby;
	bool is_ending;
	struct robust_list_head robust_head;
	struct robust_list robust_entry;
};

/* `pid`'s limits decide how many of the `wanted_blocks` a seat has. There is one user at first. */
MUST_CHECK struct error *family_create(uint32_t pid, uint64_t wanted_blocks, int doorbell,
				       struct family **family);
void family_release(struct family *family);
DEFINE_AUTO(struct family, family_release)

/* Takes over the descriptor of an empty memory file, and makes the lobby in it. */
MUST_CHECK struct error *family_take_file(struct family *family, int file);

/* From then on, the agents go dormant at their next calls. */
void family_end_lease(struct family *family);

struct heard_note {
	struct note_text text;
	uint32_t number;
};

typedef VECTOR(struct heard_note) heard_notes;

/*
 * Appends the notes that have yet to be answered, oldest first, up to a stamp that was read before.
 * Whatever note one of those depends on is then among them. Sets *has_more if it leaves some.
 */
MUST_CHECK struct error *family_read_notes(struct family *family, uint64_t until,
					   heard_notes *notes, bool *has_more);
bool family_note_is_abandoned(const struct family *family, const struct heard_note *note);
void family_answer(struct family *family, const struct heard_note *note);

/* NULL, with errno set, if the seat cannot be mapped. */
struct preload_memory *family_map_seat(const struct family *family, uint32_t seat);
void family_free_seat(struct family *family, uint32_t seat);
