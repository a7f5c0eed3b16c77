/* What the parts of a recording share. Times are the recorder's clock. */
#pragma once

#include "format/header.h"
#include "recorder/kernel/core.h"
#include "recorder/session/config.h"
#include "recorder/stacks/kernel_names.h"
#include "recorder/targets/launch.h"
#include "recorder/targets/watcher.h"

#define LOSS_OF_ORPHANS "their process was not known to the recorder"

struct recording {
	const struct record_config *config;
	struct heap_choice heap;
	void (*on_warning)(const char *text); /* or NULL */
	struct catalog catalog;
	struct trace_header header;
	struct order order;
	struct poller poller;
	struct processes processes;
	struct launch launch;
	struct kernel_names kernel_names;
	/* NULL unless a source uses BPF: */
	struct core *core;
	struct watcher *watcher;

	bool begun; /* the targets are set up; from here on, a part that fails leaves a warning */
	bool has_more_work; /* so the loop must not sleep in this round */
	/* A source may lower or set these in its update, for that round: */
	uint64_t longest_sleep;
	uint64_t complete_until; /* it may still find events that are later */
	bool is_pressed; /* its buffers are filling, so the order must not wait long */
	struct map warnings; /* the texts that were printed, as string ids */
	bool warned_of_unlisted;
	uint64_t lost;
	uint64_t gaps;
};

/* In all of these, a NULL process stands for every process. */

/* Prints a warning, once, and records it for the reports on these sources to repeat. */
MUST_CHECK struct error *recording_warn(struct recording *recording, unsigned sources,
					const struct process *process, const char *format, ...)
	PRINTF_LIKE(4, 5);

MUST_CHECK struct error *recording_add_gap(struct recording *recording, unsigned sources,
					   const struct process *process, uint64_t from,
					   uint64_t to, const char *reason);

/* The reason is empty where a full buffer may have been it. */
MUST_CHECK struct error *recording_add_loss(struct recording *recording, unsigned sources,
					    const struct process *process, uint64_t from,
					    uint64_t to, uint64_t count, const char *reason);

/* Whether this is the command, and the launcher will stop it before it runs any new code. */
static inline bool recording_holds(const struct recording *recording, uint32_t pid)
{
	return launch_is_traced(&recording->launch) && (uint32_t)recording->launch.pid == pid;
}
