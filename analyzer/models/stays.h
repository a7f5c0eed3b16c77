/*
 * When a site's freed blocks were live, to a tick of its owner's life. Most sites have only a few,
 * which are listed. Those of any other are summed up in a table with a row for each tick.
 */
#pragma once

#include "analyzer/models/evidence.h"
#include "common/vector.h"

enum { TICKS = 2 * PARTS, NO_LIFETIME = TICKS };

/* Some bytes that were live from one tick to another. */
struct stay {
	uint64_t bytes;
	uint32_t earlier; /* private: in the site's list, plus one */
	uint8_t shift; /* a tick had 2^shift nanoseconds */
	uint8_t from;
	uint8_t to;
	uint8_t lifetime; /* in whole ticks, or NO_LIFETIME if the block is not known to be freed */
};

/* One site's. A zeroed one has nothing. */
struct site_stays {
	uint32_t count; /* it stops once there is a table */
	uint32_t index; /* of the latest in the list, or of the table; plus one */
};

/* All sites'. A zeroed one is empty. */
struct stays {
	VECTOR(struct stay) listed;
	VECTOR(struct stay_table {
		uint64_t changes[TICKS]; /* to the live bytes, modulo 2^64 */
		uint32_t lifetimes[TICKS]; /* counts */
		uint32_t shift;
	}) tables;
};

void stays_deinit(struct stays *stays);

/* Its ticks must be at least as long as those of the site's earlier ones. */
MUST_CHECK struct error *stays_add(struct stays *stays, struct site_stays *site, struct stay stay);

/*
 * Adds to the changes of the live bytes in each part, and to the counts of blocks by how many
 * parts they lived, of a life that had so many ticks of 2^shift nanoseconds in the end.
 */
void stays_add_to_parts(const struct stays *stays, struct site_stays site, uint32_t shift,
			uint32_t ticks, double changes[PARTS], double deaths[PARTS]);
