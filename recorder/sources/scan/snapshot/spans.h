/* Stretches of a target's addresses, and sets of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/vector.h"

struct span {
	uint64_t start;
	uint64_t end;
};

typedef VECTOR(struct span) span_list;

static inline bool span_holds(struct span span, uint64_t address)
{
	return address >= span.start && address < span.end;
}

/* Orders by start, as qsort wants it. It serves for any struct that begins with a span. */
int span_compare(const void *left, const void *right);

/* Makes a *set* of the list: sorts it, and joins the spans that touch. */
void spans_unite(span_list *spans);

/* In a list that is sorted and has no overlaps: the index of the first span that ends later. */
size_t spans_search(const span_list *spans, uint64_t address);

/* The span of such a list that holds the address, or NULL. */
const struct span *spans_find(const span_list *spans, uint64_t address);

/* Appends the parts of `span` that lie outside such a list. */
MUST_CHECK struct error *spans_add_outside(span_list *parts, struct span span,
					   const span_list *outside);
