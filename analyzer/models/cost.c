#include "analyzer/models/cost.h"

#include <stddef.h>

const char *const cost_names[] = {
	"cpu", "leaked", "peak", "allocated", "allocations", "temporary", NULL,
};

const char *const space_names[] = { "heap", "mmap", "slab", "page", NULL };
