/* Open descriptors, and lists of them, as for the perf events or probes that one part keeps. */
#pragma once

#include "common/vector.h"

/* Closes the descriptor unless it is -1, and sets it to that. */
static inline void descriptor_close(int *descriptor)
{
	close_if_open(descriptor);
	*descriptor = -1;
}

typedef VECTOR(int) descriptor_vector;

/* Closes all but those that are -1, and leaves the list empty. */
static inline void descriptors_close(descriptor_vector *descriptors)
{
	VECTOR_FOR_EACH(descriptor, descriptors)
		close_if_open(descriptor);
	vector_deinit(descriptors);
}
