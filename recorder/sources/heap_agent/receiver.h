/* The recorder's end of the agent's protocol: the state that the files of this folder share. */
#pragma once

#include "recorder/sources/heap_agent/agent_clock.h"
#include "recorder/system/descriptors.h"
#include "recorder/targets/targets.h"

/* The recorder's end of a ring. It keeps its own copy of all that it relies on. */
struct stream {
	struct agent_image *image;
	struct preload_ring *ring;
	const uint64_t *words;
	uint64_t mask;
	uint64_t tail;
	uint64_t head; /* as of the last receiver_look */
	uint64_t passed_hold; /* the stamp of a hold that outlasted MAX_HOLD */
	uint32_t thread; /* in the catalog */
	uint32_t slot_count;
	uint32_t depth;
	uint32_t path[UNWIND_MAX_FRAMES + 1]; /* the stack that was last defined, at each depth */
	uint32_t slots[];
};

/* A process image that has greeted the recorder. It is kept for as long as its process is. */
struct agent_image {
	struct preload_greeting greeting;
	uint32_t pid;
	int exit_notice; /* a pidfd, or -1 */
	struct preload_memory *memory; /* NULL once all is read */
	VECTOR(struct stream *) streams;
	uint32_t large_rings;
	uint32_t small_rings;
	struct process *process;
	uint64_t last_stamp;
	/* `lost` and `unseen_count` are the parts of the agent's counts that are reported. */
	uint64_t lost;
	uint32_t unseen_count;
	bool begun;
	bool ended;
	bool replaced; /* by an exec */
	bool broken; /* its memory made no sense */
};

struct waiting_stream {
	uint64_t stamp;
	struct stream *stream;
};

struct receiver {
	struct pipeline *pipeline;
	struct processes *processes;
	const struct launch *launch;
	struct poller *poller;
	bool feeds_processes; /* with forks, execs, code and exits, for lack of a watcher */
	enum obstacle obstacle; /* in the command itself */
	struct preload_settings settings;
	struct agent_clock clock;
	int listener;
	int exit_notices; /* an epoll set */
	descriptor_vector callers; /* connections whose greeting has not come yet */
	VECTOR(struct agent_image *) images;
	struct map warned; /* string ids of the programs that were named as unseen */
	VECTOR(struct waiting_stream) merge; /* a binary heap */
	uint64_t previous_look; /* the time of the look before the latest */
	uint64_t interval; /* from the latest look to the next */
	uint64_t stamp_limit; /* up to which no event is missing from the streams */
	uint64_t stamp_bound; /* a record with a later stamp is damaged */
	uint64_t allocations;
	uint64_t orphans; /* events of processes that are not known */
	bool is_pressed; /* the last look found a ring more than a quarter full */
	bool was_greeted;
};

/* In images.c: */

MUST_CHECK struct error *receiver_listen(struct receiver *receiver);

/* Finds out which processes have ended, and takes on those that have greeted. */
MUST_CHECK struct error *receiver_update_images(struct receiver *receiver);

/* At the image's first record. Its process stays NULL if the watcher has missed it. */
MUST_CHECK struct error *receiver_begin_image(struct receiver *receiver, struct agent_image *image,
					      uint64_t time);

/* Lets go of the images that have ended and are read. */
MUST_CHECK struct error *receiver_close_images(struct receiver *receiver, uint64_t time);

void agent_image_destroy(const struct receiver *receiver, struct agent_image *image);

MUST_CHECK struct error *receiver_warn_unseen(struct receiver *receiver, const char *program,
					      const char *cause);

/* In rings.c: */

/* Notes how far each ring is written. Unless `while_running`, no thread's hold is waited for. */
MUST_CHECK struct error *receiver_look(struct receiver *receiver, bool while_running);

/* Adds the events that the last look found, up to a time, to the order. */
MUST_CHECK struct error *receiver_merge(struct receiver *receiver, uint64_t until);

/* In records.c: */

/*
 * Reads the record at the stream's tail, which is not an event. *length is its size in words, or 0
 * if it is damaged.
 */
MUST_CHECK struct error *receiver_take_bytes(struct receiver *receiver, struct stream *stream,
					     enum record_kind kind, uint64_t time, size_t *length);

/* The target may change a word at any time, so each is read once. */
static inline uint64_t stream_word(const struct stream *stream, uint64_t position)
{
	return __atomic_load_n(&stream->words[position & stream->mask], __ATOMIC_RELAXED);
}

/* Whether the record names a thread, or gives a program's arguments or code. */
static inline bool record_is_text(enum record_kind kind)
{
	return kind == RECORD_THREAD || kind == RECORD_ARGUMENTS || kind == RECORD_CODE;
}
