/* Lists of ids and of borrowed texts. A zeroed list is empty. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

struct id_list {
	VECTOR(uint32_t) ids;
};

typedef VECTOR(const char *) text_list;

static inline bool id_list_has(const struct id_list *list, uint32_t id)
{
	VECTOR_FOR_EACH(listed, &list->ids) {
		if (*listed == id)
			return true;
	}
	return false;
}
