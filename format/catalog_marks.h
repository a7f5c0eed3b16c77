/*
 * Bounds the catalog of a long recording, as a collector does: whoever holds ids marks them, and a
 * sweep drops the rows that no marked one refers to. No row may be added in between.
 *
 * The rows that stay keep their ids, but for the mappings, which nothing refers to. A dropped id
 * rests until the next sweep. To write or mark it meanwhile is an error, so a holder that has
 * failed to mark its ids ends the recording instead of naming another row.
 */
#pragma once

#include "common/map.h"
#include "format/catalog.h"
#include "format/event.h"

struct catalog_marks {
	struct catalog *catalog;
	bool *needed[TABLE_COUNT]; /* by id */
	struct map sightings; /* numbers whose frames are all needed */
};

MUST_CHECK struct error *catalog_marks_init(struct catalog_marks *marks, struct catalog *catalog);
void catalog_marks_deinit(struct catalog_marks *marks);

static inline void catalog_mark(struct catalog_marks *marks, enum catalog_table table, uint32_t id)
{
	marks->needed[table][id] = true;
}

void catalog_mark_event(struct catalog_marks *marks, const struct event *event);

/* Marks the ids that are the map's values. */
void catalog_mark_values(struct catalog_marks *marks, enum catalog_table table,
			 const struct map *map);

/*
 * Afterwards the marks cover all that was kept, except the mappings and the strings that are not
 * passing. An image keeps the latest mapping at each place of each module that is needed.
 */
MUST_CHECK struct error *catalog_sweep(struct catalog_marks *marks);
