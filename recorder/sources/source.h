/*
 * What a source of events implements, and what it is given.
 *
 * The hooks are listed in the order of a recording's life. Only `create` is required. All run on
 * the recorder's main thread, and none may rely on the order of the sources, except that the
 * scan's `release` comes last.
 */
#pragma once

#include "recorder/stacks/kernel_names.h"
#include "recorder/targets/targets.h"

/* How a heap source hands a process, with its later descendants, over to uprobes. */
struct fallback {
	struct error *(*take)(void *context, struct process *process);
	void *context;
};

/* What `create` may use. All that it points to outlives the source, which keeps what it needs. */
struct source_context {
	const void *config; /* of the type in the source's config.h, or NULL if it has none */
	struct pipeline *pipeline; /* whose header has the sample interval and the page size */
	struct targets *targets;
	struct poller *poller;
	const struct core *core; /* NULL unless some source uses BPF */
	struct kernel_names *kernel_names;
	struct fallback fallback;
};

/* What the sources ask of one round of the loop. Each only lowers a time or sets a flag. */
struct round_wishes {
	uint64_t longest_sleep; /* before the next round */
	uint64_t complete_until; /* events after this time must wait, as the source may have more */
	bool has_more_work; /* the next round must follow at once */
	bool is_pressed; /* its buffers are filling, so events must not wait long to be ordered */
};

#define NO_WISHES ((struct round_wishes){ UINT64_MAX, UINT64_MAX, false, false })

/* A record from the source's BPF programs. The table of processes has caught up with its time. */
struct source_record {
	const struct wire_header *header;
	size_t size;
	struct process *process; /* NULL if the header says `by_other` */
	uint32_t thread; /* in the catalog */
};

/* What a source has cost the targets. The numbers are sums since the start, and never fall. */
struct source_cost {
	uint64_t processor_time; /* the part of their CPU time that is its doing */
	uint64_t waiting_time; /* the CPU time that they could have had while they waited for it */
	const char *cause; /* for a warning; NULL if it is a busy allocator */
	uint64_t count;
	const char *counted; /* what that is of, in the plural */
	const char *advice; /* on how to pay less */
	bool is_provisional; /* the part since the last reading is only a guess */
	bool is_expected; /* a high cost deserves no warning */
};

struct source_type {
	size_t state_size; /* the hooks get that many bytes, which start zeroed */
	/* A source uses BPF if it has `take_record`, and then needs both of these: */
	enum wire_source wire; /* what its programs put into their records; no other source's */
	enum source source; /* what the loss of those records is reported under */

	/* Loads programs and fills in the header. Nothing is traced yet, and no command forked. */
	struct error *(*create)(void *state, const struct source_context *context);

	/* Only in a trial, which ends here: tries on the recorder itself what `create` has not. */
	struct error *(*check)(void *state);

	/* The targets are known: they are attached to, or the command waits before its exec. */
	struct error *(*start)(void *state);

	/* Runs in the command, after the fork and before the exec. Returns 0 or an errno value. */
	int (*prepare_command)(void *state);

	/* A traced process has changed. This can come at any time from `create` to `stop`. */
	struct error *(*notice)(void *state, const struct process_change *change);

	/* Runs in every round before the records are read, and at each hold before the first. */
	struct error *(*update)(void *state, struct round_wishes *wishes);

	/*
	 * The heap's sources have this, and no others. It is called up to ten times a second for as
	 * long as the answer matters. `target_time` is the CPU time of all targets, and never
	 * falls.
	 */
	struct error *(*cost)(void *state, uint64_t target_time, struct source_cost *cost);

	struct error *(*take_record)(void *state, const struct source_record *record);

	/*
	 * For a source that keeps its events sorted itself: gives those up to a time to
	 * order_add_in_turn. They pass the order at once, so only one source in a recording can.
	 * Another may use the hook to call order_add, as the records that were there are read by
	 * now.
	 */
	struct error *(*release)(void *state, uint64_t until);

	/*
	 * The catalog is about to be swept, so the source marks each id that it holds. That is
	 * needless for the strings of catalog_add_string, and for the ids in a struct process. It
	 * also comes after `stop`.
	 */
	void (*mark_rows)(void *state, struct catalog_marks *marks);

	/*
	 * At `asked_at` the user has asked for a file, or the recording has come to its end. That
	 * is put off, and this called in every round, until it returns true.
	 */
	bool (*is_ready_to_save)(void *state, uint64_t asked_at, bool is_ending);

	/*
	 * Stops producing, without delay. The records that are on their way still come. Under
	 * --max-overhead the heap's sources may stop and settle long before the others. They then
	 * get no `update`, and no notice but PROCESS_RETIRED.
	 */
	struct error *(*stop)(void *state, uint64_t time);

	/* Follows `stop`, and may take its time to wait for the last events. */
	struct error *(*settle)(void *state);

	/* The last record has come and the last release is done. Only warnings may be added. */
	struct error *(*finish)(void *state);

	/* Releases what the state holds. It also runs after `create` has failed. */
	void (*destroy)(void *state);
};
