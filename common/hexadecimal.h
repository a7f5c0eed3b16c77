/* Bytes as lower-case hexadecimal, the way that build ids are written. */
#pragma once

#include <stdio.h>

#include "common/cursor.h"

/* Writes as many whole bytes as fit. `text` starts zeroed. */
static inline void put_hexadecimal(char *text, size_t size, struct cursor bytes)
{
	for (size_t at = 0; cursor_left(&bytes) && at + 2 < size; at += 2)
		snprintf(text + at, 3, "%02x", cursor_byte(&bytes));
}
