/*
 * Keeps one source's probes set in every traced process, and records when they were not.
 *
 * Probes that are bound to a process go blind in its children, when the thread they were bound to
 * exits, and after an exec by another thread. Each time they are set again under a new generation,
 * and the span in between is written as a gap.
 */
#pragma once

#include "recorder/targets/targets.h"
#include "recorder/uprobes/attach.h"

enum { MAX_PROBED_PROCESSES = 256 };

/* Where probes are to go. `request` has its pid, tid and binary filled in. */
struct probe_site {
	const struct process *process;
	struct probe_request request;
	uint16_t generation; /* never 0; the probes' cookies carry it */
	descriptor_vector *descriptors;
};

struct binding_hooks {
	enum source source;
	/* A BPF hash map from pid to the generation whose probes count. */
	int generations;
	/* Whether events go unseen while this binary has no probes. */
	bool (*needs_probes)(void *context, struct binary *binary);
	struct error *(*attach)(void *context, struct probe_site *site, struct binary *binary);
	void *context;
};

struct bindings;

MUST_CHECK struct error *bindings_create(struct targets *targets, struct binding_hooks hooks,
					 struct bindings **bindings);

/* Waits until the kernel has removed every probe. */
void bindings_destroy(struct bindings *bindings);

/* Only takes note, so that a process that has gone by the next update costs nothing. */
MUST_CHECK struct error *bindings_notice(struct bindings *bindings,
					 const struct process_change *change);

/*
 * Sets the probes that are due, and sets *has_more_work if it leaves some for the next call. Until
 * the targets are set up, a failure to set one is an error; afterwards it is a warning and a gap.
 */
MUST_CHECK struct error *bindings_update(struct bindings *bindings, bool *has_more_work);

/* Switches all probes off and starts removing them. */
MUST_CHECK struct error *bindings_stop(struct bindings *bindings, uint64_t time);
