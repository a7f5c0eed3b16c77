/* Lists of ids, of addresses and of borrowed texts. A zeroed list is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "common/sort.h"
#include "common/vector.h"

typedef VECTOR(uint32_t) id_list;
typedef VECTOR(uint64_t) address_vector;
typedef VECTOR(const char *) text_list;

static inline bool id_list_has(const id_list *list, uint32_t id)
{
	VECTOR_FOR_EACH(listed, list) {
		if (*listed == id)
			return true;
	}
	return false;
}

static inline MUST_CHECK struct error *id_list_sort(id_list *list)
{
	return sort_by_number(list->items, list->count, sizeof(uint32_t), 0, sizeof(uint32_t));
}

/* `compare` is as for qsort_r, so it gets pointers to two ids. */
static inline void id_list_sort_with(id_list *list,
				     int (*compare)(const void *, const void *, void *),
				     const void *context)
{
	if (list->count)
		qsort_r(list->items, list->count, sizeof(uint32_t), compare, (void *)context);
}

static inline MUST_CHECK struct error *address_vector_sort(address_vector *list)
{
	return sort_by_number(list->items, list->count, sizeof(uint64_t), 0, sizeof(uint64_t));
}

static inline size_t address_vector_count_below(const address_vector *sorted, uint64_t address)
{
	size_t high = sorted->count;
	for (size_t low = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (sorted->items[middle] < address)
			low = middle + 1;
		else
			high = middle;
	}
	return high;
}
