/*
 * One pass over a trace, feeding its events to the models that a command has set up.
 *
 * Consumers get every event up to --to, since what is live depends on all that came before; they
 * apply --from and --pid themselves. Of the later events they get only the notes, and the losses
 * and gaps that reach back into the window, timed at its end.
 */
#pragma once

#include "analyzer/commands/options.h"
#include "analyzer/playback/warnings.h"
#include "analyzer/symbols/symbols.h"
#include "format/reader.h"

struct consumer {
	/* The last batch has `end` set. */
	struct error *(*consume)(void *context, const struct event_batch *batch);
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
	const struct options *options;
	const char *name; /* for messages */
	struct catalog *catalog;
	const struct trace_header *header;
	const struct trace_status *status;
	struct symbols symbols;
	struct intern_table incidents;
	bool quiet; /* set it to do without a progress bar */
	bool stopped; /* a consumer sets it to end the pass early */

	/* The rest is private. */
	int descriptor;
	struct trace_reader *reader;
	VECTOR(struct consumer) consumers;
};

/*
 * Reads the header. `path` is one of the options' files, or "-". Unless the command compares
 * traces, the other files are read along with it.
 */
MUST_CHECK struct error *playback_create(const struct options *options, const char *path,
					 struct playback **playback);
void playback_destroy(struct playback *playback);
DEFINE_AUTO(struct playback, playback_destroy)

/* For a command that reads twice: a pipe is first copied to a temporary file. */
MUST_CHECK struct error *playback_create_repeatable(const struct options *options, const char *path,
						    struct playback **playback);

/* A second reader, for after the pass. It must not outlive the playback. */
MUST_CHECK struct error *playback_read_again(const struct playback *playback,
					     struct trace_reader **reader);

/* Fails, naming the option that records it, unless the trace has this source. */
MUST_CHECK struct error *playback_require(const struct playback *playback, enum source source);

/* That of --space, or else the first of heap and slab that the trace has. */
enum space playback_space(const struct playback *playback);

MUST_CHECK struct error *playback_add_consumer(struct playback *playback, struct consumer consumer);
MUST_CHECK struct error *playback_run(struct playback *playback);

/* Whether --pid lets this image through. Image 0, which stands for no process, passes only without.
 */
bool playback_selects(const struct playback *playback, uint32_t image);

static inline uint32_t playback_image(const struct playback *playback, const struct event *event)
{
	return catalog_thread(playback->catalog, event->thread)->image;
}

/* Whether the event is within --from and --pid. A loss, gap or note of all processes is. */
bool playback_includes(const struct playback *playback, const struct event *event);

/* The window: --from and --to, kept within what was read so far. */
uint64_t playback_start(const struct playback *playback);
uint64_t playback_end(const struct playback *playback);
