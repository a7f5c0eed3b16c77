/* The recorder's end of the agent's protocol: the state that the files of this folder share. */
#pragma once

#include "recorder/agent/ring/consumer.h"
#include "recorder/agent/ring/memory_file.h"
#include "recorder/sources/heap_agent/agent_clock.h"
#include "recorder/sources/heap_agent/callers.h"
#include "recorder/sources/heap_agent/cost.h"
#include "recorder/sources/source.h"
#include "recorder/targets/targets.h"

/* All processes together may have a backlog of so many times --buffer-size, and so may one. */
enum { BUFFERS_IN_BUDGET = 8 };

/* Besides an agent's errno values, these say why a greeting has brought no memory. */
enum { FAILURE_RECORDER_DESCRIPTORS = -1, FAILURE_RECORDER_MAPPINGS = -2 };

struct stack_slot {
	uint32_t stack : 31; /* in the catalog */
	uint32_t is_in_new : 1;
};

/* A ring, and what its records have defined so far. */
struct stream {
	struct ring_consumer ring;
	struct agent_image *image;
	uint64_t passed_release; /* the stamp of one that was pending for too long */
	struct stack_slot *slots;
	uint32_t thread; /* in the catalog */
	uint32_t slot_count;
	uint32_t depth;
	uint32_t path[UNWIND_MAX_FRAMES + 1]; /* the stack that was last defined, at each depth */
};

/* A process image that has greeted the recorder. It is kept for as long as its process is. */
struct agent_image {
	struct preload_greeting greeting;
	uint32_t pid;
	int exit_notice; /* a pidfd, or -1 */
	struct preload_memory *memory; /* NULL once all is read */
	struct preload_memory *remains; /* its first page, for a while after that */
	uint64_t closed_at;
	VECTOR(struct stream *) streams; /* by the rings' numbers */
	uint32_t block_count;
	uint32_t spare_blocks;
	struct process *process;
	uint64_t last_stamp;
	/* These two are the parts of the agent's counts that the meter has. */
	uint64_t waited_stamps;
	uint64_t python_frames;
	/* `lost` and `unseen_count` are the parts of the agent's counts that are reported. */
	uint64_t lost[LOSS_CAUSE_COUNT];
	uint32_t unseen_count;
	bool has_new_room; /* since its sleeping threads were last woken */
	bool is_held; /* by the source, which has provided its memory */
	bool begun;
	bool ended;
	bool replaced; /* by an exec */
	bool dismissed; /* the recorder has set `closed` */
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
	struct survivors *survivors;
	/* Takes on the images that have greeted, and marks those that have ended. */
	struct error *(*hear)(struct receiver *receiver);
	bool feeds_processes; /* with forks, execs and exits, for lack of a watcher */
	bool takes_code; /* for the same lack */
	enum obstacle obstacle; /* in the command itself */
	struct preload_settings settings;
	struct agent_clock clock;
	struct callers callers;
	int exit_notices; /* an epoll set */
	int highest_exit_notice; /* higher descriptors are left for other uses */
	uint64_t exits_polled_at;
	VECTOR(struct agent_image *) images;
	struct map warned; /* the string ids of an unseen program and the cause, to its processes */
	uint64_t buffer_blocks; /* --buffer-size */
	uint64_t spent_blocks; /* of the budget, as of the last look */
	uint64_t sharers; /* the images among which the rest of the budget is shared */
	uint64_t last_beat;
	VECTOR(struct waiting_stream) merge; /* a binary heap */
	uint64_t previous_look; /* the time of the look before the latest */
	uint64_t interval; /* from the latest look to the next */
	uint64_t stamp_limit; /* up to which no event is missing from the streams */
	uint64_t stamp_bound; /* a record with a later stamp is damaged */
	uint64_t allocations;
	struct agent_meter meter;
	uint64_t orphans; /* events of processes that are not known */
	bool is_pressed; /* the last look found a process's blocks over a quarter full */
	bool was_greeted;
};

/* In receiver.c, where each does the work of a source's hook: */

MUST_CHECK struct error *receiver_init(struct receiver *receiver,
				       const struct source_context *context, const char *method,
				       struct error *(*hear)(struct receiver *receiver));
void receiver_deinit(struct receiver *receiver);
MUST_CHECK struct error *receiver_update(struct receiver *receiver, struct round_wishes *wishes);
MUST_CHECK struct error *receiver_release(struct receiver *receiver, uint64_t until);
void receiver_mark_rows(const struct receiver *receiver, struct catalog_marks *marks);
MUST_CHECK struct error *receiver_stop(struct receiver *receiver);

/* In images.c: */

MUST_CHECK struct error *receiver_listen(struct receiver *receiver, uint64_t open_files);

/* Takes a greeting for the receiver that is `context`, as a greeting_handler does. */
MUST_CHECK struct error *receiver_add_image(void *context, uint32_t pid,
					    const struct preload_greeting *greeting, int file);

/* Takes over memory that the source has mapped. The source sets `pid`, `process` and `ended`. */
MUST_CHECK struct error *receiver_hold_image(struct receiver *receiver,
					     const struct preload_greeting *greeting,
					     struct preload_memory *memory, uint32_t block_count,
					     struct agent_image **image);

/* Finds out which processes have ended, and takes on those that have greeted. */
MUST_CHECK struct error *receiver_update_images(struct receiver *receiver);

/* At the image's first record. Its process stays NULL if the watcher has missed it. */
MUST_CHECK struct error *receiver_begin_image(struct receiver *receiver, struct agent_image *image,
					      uint64_t time);

/* Lets go of the images that have ended and are read. */
MUST_CHECK struct error *receiver_close_images(struct receiver *receiver, uint64_t time);

/* Ends the wait for the last scan, if there is one. */
void agent_image_let_leave(struct agent_image *image);

/* Tells the image's agent to stop, and wakes those of its threads that wait. */
void agent_image_dismiss(struct agent_image *image);

void agent_image_destroy(struct agent_image *image);

/* For an incident that concerns the image. */
static inline uint32_t agent_image_thread(const struct agent_image *image)
{
	return image->process ? image->process->main_thread : EVERY_PROCESS;
}

/* In unseen.c: */

MUST_CHECK struct error *receiver_warn_unseen(struct receiver *receiver, const char *program,
					      const char *cause);

MUST_CHECK struct error *receiver_warn_unseen_with(struct receiver *receiver, const char *program,
						   const char *cause, const char *advice);
MUST_CHECK struct error *receiver_warn_unseen_calls(struct receiver *receiver, const char *calls,
						    const char *cause);
MUST_CHECK struct error *receiver_warn_if_silent(struct receiver *receiver);
MUST_CHECK struct error *receiver_warn_unstarted(struct receiver *receiver, const char *program);

/* For a process that has greeted, and shares no memory. */
MUST_CHECK struct error *receiver_name_unseen_process(struct receiver *receiver, const char *name,
						      int failure);

/* At the end, says how many such processes there were. */
MUST_CHECK struct error *receiver_sum_up_unseen(struct receiver *receiver);

/* These two pass on what the image's agent has reported since the last call. */
MUST_CHECK struct error *receiver_report_unseen(struct receiver *receiver,
						struct agent_image *image,
						struct preload_memory *memory);
MUST_CHECK struct error *receiver_report_loss(struct receiver *receiver, struct agent_image *image);

/* In python_hooks.c, both for --python-objects in processes that were attached to: */

MUST_CHECK struct error *receiver_warn_of_late_hooks(struct receiver *receiver,
						     const struct agent_image *image);
MUST_CHECK struct error *receiver_warn_of_absent_hooks(struct receiver *receiver);

/* In look.c: */

/* Notes how far each ring is written. Unless `while_running`, no pending release is waited for. */
MUST_CHECK struct error *receiver_look(struct receiver *receiver, bool while_running);

/* Shows all agents that the recorder is making progress. */
void receiver_beat(struct receiver *receiver, uint64_t time);

/* For an image whose memory makes no sense. */
MUST_CHECK struct error *receiver_give_up_on(struct receiver *receiver, struct agent_image *image);

/* In rings.c: */

/* Adds the events that the last look found, up to a time, to the order. */
MUST_CHECK struct error *receiver_merge(struct receiver *receiver, uint64_t until);

/* In records.c: */

/*
 * Reads the record at the stream's tail, which is not an event. *length is its size in words, or 0
 * if it is damaged.
 */
MUST_CHECK struct error *receiver_take_bytes(struct receiver *receiver, struct stream *stream,
					     enum record_kind kind, uint64_t time, size_t *length);

/* Raises the stream's count of stack slots. The new ones hold the empty stack. */
MUST_CHECK struct error *stream_provide_slots(struct stream *stream, uint32_t count);

/* Whether the record names a thread or a place in Python, or gives arguments or code. */
static inline bool record_is_text(enum record_kind kind)
{
	return kind == RECORD_THREAD || kind == RECORD_ARGUMENTS || kind == RECORD_CODE ||
	       kind == RECORD_PYTHON_PLACE;
}
