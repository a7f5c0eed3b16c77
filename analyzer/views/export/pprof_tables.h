/* The strings, mappings, functions and locations that the samples of a pprof profile refer to. */
#pragma once

#include "analyzer/playback/playback.h"
#include "common/lists.h"
#include "common/map.h"

struct pprof_tables {
	const struct playback *playback;
	struct string_table strings;
	struct intern_table mappings;
	struct intern_table functions;
	struct intern_table locations;
	struct map latest_mapping; /* of the catalog, by module */
	id_list earlier_mapping; /* of the same module, by mapping */
	id_list location_of_call; /* plus one */
	id_list pending_calls;
};

/* Call it after the pass. */
MUST_CHECK struct error *pprof_tables_init(struct pprof_tables *tables,
					   const struct playback *playback);
void pprof_tables_deinit(struct pprof_tables *tables);

/* Writes a field that refers to a string. */
MUST_CHECK struct error *pprof_put_string(struct pprof_tables *tables, struct buffer *message,
					  unsigned field, const char *text);

/* Appends the call's location ids as varints, from the innermost. */
MUST_CHECK struct error *pprof_put_stack(struct pprof_tables *tables, struct buffer *ids,
					 uint32_t call);

/* Appends all tables to the profile. Nothing may be added to them afterwards. */
MUST_CHECK struct error *pprof_tables_write(struct pprof_tables *tables, struct buffer *profile);
