/* The sources that a recording uses, and the passing on of what concerns them. */
#pragma once

#include "recorder/sources/source.h"

struct active_source {
	const struct source_type *type;
	void *state;
};

struct sources {
	struct recording *recording;
	VECTOR(struct active_source) active;
	bool use_bpf;
	bool use_uprobes;
	bool stopped;
	uint64_t reported_losses[WIRE_SOURCE_COUNT];
	uint64_t orphans[WIRE_SOURCE_COUNT]; /* records of processes that are not known */
	uint64_t losses_checked_at;
};

/* Picks those that the options ask for. */
MUST_CHECK struct error *sources_init(struct sources *sources, struct recording *recording);
void sources_deinit(struct sources *sources);

/* Each calls the function of that name in every source. */
MUST_CHECK struct error *sources_create(struct sources *sources);
MUST_CHECK struct error *sources_check(struct sources *sources);
int sources_prepare_command(void *sources);
MUST_CHECK struct error *sources_start(struct sources *sources);
MUST_CHECK struct error *sources_notice(struct sources *sources,
					const struct process_change *change);
MUST_CHECK struct error *sources_update(struct sources *sources);
MUST_CHECK struct error *sources_release(struct sources *sources, uint64_t until);
MUST_CHECK struct error *sources_stop(struct sources *sources, uint64_t time);
MUST_CHECK struct error *sources_finish(struct sources *sources);

/* The transport's handler: gives a record to the source that sent it. */
MUST_CHECK struct error *sources_take_record(void *sources, const struct wire_header *header,
					     size_t size);

/* Writes an event for what the BPF programs have dropped since the last call. */
MUST_CHECK struct error *sources_report_losses(struct sources *sources);
