/*
 * One pass over a trace, feeding its events to the models that a command has set up.
 *
 * Consumers get every event of the window, and apply the selection themselves. Of the earlier ones
 * they get at least the incidents, forks, execs and exits, and the kinds that they ask for, except
 * where a checkpoint stands for those. Of the later ones they get only the notes, and the losses,
 * gaps, scans and waits that reach back into the window, timed at its end; the last two for certain
 * only if they ask for them. They get only the part of a wait that lies within the window.
 */
#pragma once

#include <errno.h>

#include "analyzer/playback/counter_names.h"
#include "analyzer/playback/wait_window.h"
#include "analyzer/symbols/symbols.h"
#include "common/lists.h"
#include "common/map.h"
#include "format/reader.h"

/* The part of a trace that is asked about: a window of time, and some or all processes. */
struct selection {
	uint64_t from;
	uint64_t to; /* UINT64_MAX for the trace's end */
	id_list pids; /* empty for all */
	bool some_pids_suffice; /* else a pid or tid that the trace lacks is an error */
	const char *command; /* the name of the processes' program, or NULL for any */
	id_list tids; /* the trace must have them; consumers leave out the other threads */
};

static inline bool selection_is_of_some(const struct selection *selection)
{
	return selection->pids.count || selection->command;
}

/* What it points to must outlive the playback. */
struct playback_input {
	const char *const *paths; /* the files of one recording; "-" is standard input */
	size_t path_count;
	const char *name; /* for messages on a single file; by default its path */
	const struct byte_source *source; /* if not NULL, it is read in place of the paths */
	bool read_twice; /* a pipe is then first copied to a temporary file */
	struct selection selection;
	struct debuginfo_options lookup;
};

/* The last batch has `end` set. */
typedef struct error *batch_consumer(void *context, const struct event_batch *batch);

/*
 * Lets a model look at the others at times of its choice. `begin` gets the time of a batch's first
 * event, and gives the latest time that the batch may reach.
 */
struct slicer {
	struct error *(*begin)(void *context, uint64_t time, uint64_t *last_time);
	void *context;
};

/* Losses, gaps or notes of the selected processes. All but gaps are added up. */
struct incident {
	uint32_t kind;
	uint32_t sources;
	uint32_t label;
	uint32_t before_window;
	uint64_t gap_from;
	uint64_t gap_to;
	/* Not part of the incident's identity: */
	uint64_t lost;
};

struct playback {
	struct selection selection;
	const char *name; /* for messages */
	struct catalog *catalog;
	const struct trace_header *header;
	const struct trace_status *status;
	struct counter_names counters;
	struct symbols symbols;
	struct intern_table incidents;
	struct event
		last_kill; /* the window's latest exit of a selected process by SIGKILL, or zero */
	kind_set outside_kinds; /* that some consumer needs from outside the window */
	bool checks_outlines; /* as in a reading_plan */
	bool quiet; /* set it to do without a progress bar */
	bool stopped; /* a consumer sets it to end the pass early */

	struct slicer slicer; /* optional */

	/* The rest is private. */
	const char *const *paths;
	size_t path_count;
	int descriptor;
	struct trace_reader *reader;
	bool is_scan_later; /* the latest one's moment lies after the window */
	struct wait_window waits;
	struct map exited; /* the pids whose latest lifecycle event is an exit */
	VECTOR(struct consumer {
		batch_consumer *consume;
		void *context;
	}) consumers;
};

/* Reads the header. */
MUST_CHECK struct error *playback_create(const struct playback_input *input,
					 struct playback **playback);
void playback_destroy(struct playback *playback);
DEFINE_AUTO(struct playback, playback_destroy)

/* A second reader, for after the pass. It must not outlive the playback. */
MUST_CHECK struct error *playback_read_again(const struct playback *playback,
					     struct trace_reader **reader);

/* Fails, naming the option that records one, unless the trace has all these sources. */
MUST_CHECK struct error *playback_require(const struct playback *playback, unsigned sources);

/*
 * Consumers get each batch in the order in which they were added. What they make of it must not
 * depend on whether they get other kinds than `outside_kinds` from outside the window.
 */
MUST_CHECK struct error *playback_add_window_consumer(struct playback *playback,
						      batch_consumer *consume, void *context,
						      kind_set outside_kinds);

/* For one that needs all that came before the window. */
static inline MUST_CHECK struct error *playback_add_consumer(struct playback *playback,
							     batch_consumer *consume, void *context)
{
	return playback_add_window_consumer(playback, consume, context, ALL_KINDS);
}

/* The number of its error if the trace lacks the selected time or command. */
enum { NOT_IN_TRACE = ESRCH };

MUST_CHECK struct error *playback_run(struct playback *playback);

/* Image 0, which stands for no process, is selected only when all processes are. */
bool playback_selects(const struct playback *playback, uint32_t image);

static inline uint32_t playback_image(const struct playback *playback, const struct event *event)
{
	return catalog_thread(playback->catalog, event->thread)->image;
}

/* 0 if every block of the space was kept. */
static inline uint64_t playback_sample_interval(const struct playback *playback, enum space space)
{
	return spaces[space].is_sampled ? playback->header->sample_interval : 0;
}

/* Of a SCAN_BEGIN. An event's time is rounded down, and a moment is never later than that. */
static inline uint64_t scan_moment(const struct event *begin)
{
	return MIN(begin->scan.begin.moment, begin->time);
}

/* Whether a delivered event is selected. A loss, gap or note of all processes concerns any. */
bool playback_includes(const struct playback *playback, const struct event *event);

static inline bool playback_selects_thread(const struct playback *playback,
					   const struct event *event)
{
	const id_list *tids = &playback->selection.tids;
	return !tids->count ||
	       id_list_has(tids, catalog_thread(playback->catalog, event->thread)->tid);
}

/* Whether some selected process had not exited by the window's end. */
bool playback_has_survivors(const struct playback *playback);

/* What a model needs from outside the window to know the blocks that are live in it. */
#define HEAP_PAST_KINDS (~(KIND(EVENT_WAIT) | KIND(EVENT_WAITING) | KIND(EVENT_COUNTERS)))

/* If no model asks for the blocks from before the window, none may count them. */
static inline bool playback_has_earlier_blocks(const struct playback *playback)
{
	return playback->outside_kinds & KIND(EVENT_ALLOC);
}

/* The time from which each allocation and free is known. */
static inline uint64_t playback_blocks_from(const struct playback *playback)
{
	return playback_has_earlier_blocks(playback) ? playback->status->blocks_from
						     : playback->selection.from;
}

/* Where the window or else the trace starts. It is known before any event is read. */
static inline uint64_t playback_earliest(const struct playback *playback)
{
	return MAX(playback->selection.from, playback->status->start_time);
}

/* The window, kept within what was read so far. */
uint64_t playback_start(const struct playback *playback);
uint64_t playback_end(const struct playback *playback);

/* Whether the trace is cut short before the window's end. */
static inline bool playback_stops_early(const struct playback *playback)
{
	return !playback->status->ended && playback->selection.to > playback->status->end_time;
}
