/* The sources that one recording uses, which the session drives as if they were one. */
#pragma once

#include "recorder/session/config.h"
#include "recorder/sources/heap_agent/config.h"
#include "recorder/sources/source.h"

struct active_source {
	const struct source_type *type;
	const void *config;
	bool uses_uprobes; /* so a command is held until its probes are set */
	void *state;
	bool stopped;
	bool settled;
};

/* The records of one wire_source. */
struct wire_route {
	const struct active_source *source; /* or NULL */
	uint64_t reported_losses;
	uint64_t orphans; /* records of unknown processes, not yet reported */
};

struct source_set {
	VECTOR(struct active_source) active;
	struct agent_config agent;
	struct scan_setup scan;
	struct targets *targets;
	struct wire_route routes[WIRE_SOURCE_COUNT];
	uint64_t losses_checked_at;
	uint64_t heap_stopped_at; /* 0 unless that was before the other sources */
	bool uses_bpf;
	bool uses_uprobes;
	bool injects;
	bool stopped;
};

/* Picks the sources that the configuration asks for, and the way in which the heap is seen. */
MUST_CHECK struct error *source_set_init(struct source_set *set,
					 const struct record_config *config);
void source_set_deinit(struct source_set *set);

/* Calls a hook of every source that has it, up to the first error, which it yields. */
#define CALL_EACH(set, hook, ...)                                                                  \
	({                                                                                         \
		struct error *first_ = NULL;                                                       \
		VECTOR_FOR_EACH(source, &(set)->active) {                                          \
			if (!first_ && source->type->hook)                                         \
				first_ = source->type->hook(source->state, ##__VA_ARGS__);         \
		}                                                                                  \
		first_;                                                                            \
	})

/*
 * These hooks take more than CALL_EACH. After source_set_stop, which also calls `settle`, no source
 * gets a notice or an update.
 */
MUST_CHECK struct error *source_set_create(struct source_set *set, struct source_context context);
int source_set_prepare_command(void *set);
MUST_CHECK struct error *source_set_notice(struct source_set *set,
					   const struct process_change *change);
MUST_CHECK struct error *source_set_update(struct source_set *set, struct round_wishes *wishes);
bool source_set_is_ready_to_save(struct source_set *set, uint64_t asked_at, bool is_ending);
MUST_CHECK struct error *source_set_stop(struct source_set *set, uint64_t time);

/* Has uprobes see the process's heap. The context must have a core by now. */
MUST_CHECK struct error *source_set_fall_back(struct source_set *set, struct source_context context,
					      struct process *process);

/* Stops the heap's sources, and lets the others go on. source_set_stop records the gap. */
MUST_CHECK struct error *source_set_stop_heap(struct source_set *set, uint64_t time);

/* The transport's handler: gives a record to the source whose programs sent it. */
MUST_CHECK struct error *source_set_take_record(void *set, const struct wire_header *header,
						size_t size);

/* Records as loss the records that were dropped or orphaned since the last call. */
MUST_CHECK struct error *source_set_report_losses(struct source_set *set);
