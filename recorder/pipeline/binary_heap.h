/*
 * A binary min-heap in a plain array of any type. `comes_before` takes pointers to two items. This
 * is a macro so that the comparison is inlined into the loops that handle every event.
 */
#pragma once

/* Fills the place `at` with `item`, and lets that sink to where it belongs. */
#define BINARY_HEAP_SIFT_DOWN(heap, count, at, item, comes_before)                                 \
	do {                                                                                       \
		__auto_type item_ = (item);                                                        \
		size_t at_ = (at);                                                                 \
		for (size_t child_; (child_ = 2 * at_ + 1) < (count); at_ = child_) {              \
			child_ += child_ + 1 < (count) &&                                          \
				  comes_before((heap) + child_ + 1, (heap) + child_);              \
			if (!comes_before((heap) + child_, &item_))                                \
				break;                                                             \
			(heap)[at_] = (heap)[child_];                                              \
		}                                                                                  \
		(heap)[at_] = item_;                                                               \
	} while (0)
