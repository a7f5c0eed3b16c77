/*
 * A source of events. A new one is a file with one of these, and a row in sources.c.
 *
 * Only `is_wanted`, `create` and `destroy` are required. All run on the recorder's main thread.
 */
#pragma once

#include "recorder/sources/recording.h"

/* A record from the source's BPF programs. The watcher has caught up with its time. */
struct source_record {
	const struct wire_header *header;
	size_t size;
	struct process *process; /* NULL if the header says `by_other` */
	uint32_t thread; /* in the catalog */
};

struct source_type {
	enum source source;
	bool (*is_wanted)(const struct recording *recording);
	bool uses_bpf;
	bool uses_uprobes; /* so a command is held until its probes are set */

	/* Loads programs and fills in the header. Nothing is traced yet, and no command forked. */
	struct error *(*create)(struct recording *recording, void **state);
	void (*destroy)(void *state); /* also after a failure, if *state was set */

	/* For --check: tries, on the recorder itself, what `create` has not. */
	struct error *(*check)(void *state);

	/* Runs in the forked child, just before the exec. Returns 0 or an errno value. */
	int (*prepare_command)(void *state);

	/* The targets are known: processes are attached to, or the command waits before its exec.
	 */
	struct error *(*start)(void *state);

	struct error *(*notice)(void *state, const struct process_change *change);

	/* Runs in every round of the recorder's loop, before the records are read. */
	struct error *(*update)(void *state);

	struct error *(*take_record)(void *state, const struct source_record *record);

	/*
	 * For a source that keeps its events sorted itself: gives those up to a time to
	 * order_add_in_turn. Only one source in a recording can do so.
	 */
	struct error *(*release)(void *state, uint64_t until);

	/* Stops producing. The records that are on their way still come. */
	struct error *(*stop)(void *state, uint64_t time);

	/* The last record has come. */
	struct error *(*finish)(void *state);
};
