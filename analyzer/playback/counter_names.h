/* The lists in a trace's header, split into their items. */
#pragma once

#include "format/header.h"

/* Appends the items, as strings of the catalog. */
MUST_CHECK struct error *header_list_split(struct catalog *catalog, uint32_t list, id_list *items);

/* The header's counters: at most COUNTERS_MAX, in the order of a snapshot's readings. */
struct counter_names {
	const char *names[COUNTERS_MAX];
	unsigned count;
	unsigned wall_time; /* its index, or COUNTERS_MAX */
};

MUST_CHECK struct error *counter_names_init(struct counter_names *names, struct catalog *catalog,
					    const struct trace_header *header);

/* Whether the counter counts nanoseconds. */
bool counter_is_time(const char *name);
