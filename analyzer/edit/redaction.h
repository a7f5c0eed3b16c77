/*
 * A copy of a trace's catalog and events without the host name, labels, arguments, folders and
 * raw kernel addresses. What was distinct for the sake of a total stays distinct. docs/privacy.md
 * is its specification.
 */
#pragma once

#include "common/lists.h"
#include "common/map.h"
#include "format/header.h"

struct redaction {
	struct catalog catalog;

	/* The rest is private. */
	const struct catalog *source;
	id_list ids[TABLE_COUNT]; /* by the source's id */
	size_t renamings_seen;
	struct map function_labels; /* from the source's string to this catalog's */
	struct map labels_taken;
	struct map kernel_addresses;
	uint64_t page_shift;
};

/* `secret` must be random. Call redaction_deinit after a failure too. */
MUST_CHECK struct error *redaction_init(struct redaction *redaction, struct catalog *source,
					struct trace_header *header, uint64_t secret);
void redaction_deinit(struct redaction *redaction);

/* Copies the rows that the source has gained. */
MUST_CHECK struct error *redaction_catch_up(struct redaction *redaction);

/* Makes the event refer to this catalog, which must have caught up. */
MUST_CHECK struct error *redact_event(struct redaction *redaction, struct event *event);

/* Replaces a string of the source with one of this catalog, without the folders in it. */
MUST_CHECK struct error *redact_message(struct redaction *redaction, uint32_t *id);
