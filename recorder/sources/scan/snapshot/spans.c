#include "recorder/sources/scan/snapshot/spans.h"

int span_compare(const void *left, const void *right)
{
	return COMPARE(((const struct span *)left)->start, ((const struct span *)right)->start);
}

void spans_unite(span_list *spans)
{
	VECTOR_SORT(spans, span_compare);
	size_t kept = 0;
	VECTOR_FOR_EACH(span, spans) {
		if (kept && span->start <= spans->items[kept - 1].end)
			spans->items[kept - 1].end = MAX(spans->items[kept - 1].end, span->end);
		else if (span->start < span->end)
			spans->items[kept++] = *span;
	}
	spans->count = kept;
}

size_t spans_search(const span_list *spans, uint64_t address)
{
	size_t low = 0;
	for (size_t high = spans->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (spans->items[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

const struct span *spans_find(const span_list *spans, uint64_t address)
{
	size_t index = spans_search(spans, address);
	return index < spans->count && span_holds(spans->items[index], address)
		       ? &spans->items[index]
		       : NULL;
}

struct error *spans_add_outside(span_list *parts, struct span span, const span_list *outside)
{
	for (size_t index = spans_search(outside, span.start);
	     index < outside->count && outside->items[index].start < span.end; index++) {
		if (outside->items[index].start > span.start)
			TRY(VECTOR_PUSH(parts,
					(struct span){ span.start, outside->items[index].start }));
		span.start = MAX(span.start, outside->items[index].end);
	}
	return span.start < span.end ? VECTOR_PUSH(parts, span) : NULL;
}
