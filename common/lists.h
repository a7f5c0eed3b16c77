/* Lists of ids and of borrowed texts. A zeroed list is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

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

/* For VECTOR_SORT. */
static inline int compare_ids(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}
