/* A radix sort, for lists that can be so long that qsort's calls of a comparison would show. */
#pragma once

#include <stddef.h>

#include "common/error.h"

/*
 * Puts the items in the order of the uint32_t or uint64_t that lies at `offset` in each. Equal ones
 * keep their order, so several keys take a sort each, from the one that matters least.
 */
MUST_CHECK struct error *sort_by_number(void *items, size_t count, size_t item_size, size_t offset,
					size_t number_size);

#define SORT_BY_MEMBER(items, count, member)                                                       \
	sort_by_number(items, count, sizeof(*(items)), offsetof(__typeof__(*(items)), member),     \
		       sizeof((items)->member))
