/* A profile's leaks by the slab cache that they come from. */
#pragma once

#include "analyzer/models/profile.h"

struct leaked_cache {
	uint32_t name; /* string */
	bool uncertain;
	uint64_t bytes;
	uint64_t blocks;
	uint64_t oldest_age;
};

typedef VECTOR(struct leaked_cache) leaked_caches;

/* The largest comes first. There are none unless the profile is of the slab. */
MUST_CHECK struct error *leaked_caches_gather(const struct profile *profile, leaked_caches *caches);
