/* Numbers from the calling thread's status in /proc, read with little stack and no C library. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct status_field {
	const char *name; /* without its colon */
	uint64_t value; /* it stays as it is if the field or the file is absent */
};

void own_status_read(struct status_field *fields, size_t count);
