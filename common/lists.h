/* Lists of ids and of borrowed texts. A zeroed list is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/sort.h"
#include "common/vector.h"

typedef VECTOR(uint32_t) id_list;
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
