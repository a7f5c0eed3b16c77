/* Works on several items at once, and yet takes their results in the items' order. */
#pragma once

#include <stddef.h>

#include "common/error.h"

struct ordered_work {
	size_t count;
	void *context;
	/* It runs on any thread, beside others and beside `take`. */
	struct error *(*make)(void *context, size_t index, void **result);
	/* One runs at a time. `failure` is NULL or what `make` returned, and stays the caller's. */
	struct error *(*take)(void *context, size_t index, void *result,
			      const struct error *failure);
	void (*destroy)(void *result); /* unless that is NULL */
};

/*
 * Each thread holds one result at a time. It stops at the first error of `take`, and when `make` is
 * out of memory.
 */
MUST_CHECK struct error *work_in_order(const struct ordered_work *work);
