#include "recorder/sources/scan/labels.h"

/* Small sizes tell structs apart. Larger ones are mostly buffers, and share a quarter octave. */
static uint32_t size_class(uint64_t size)
{
	enum { LARGEST_EXACT = 264 };

	size = glibc_usable_size(size);
	if (size <= LARGEST_EXACT)
		return size;
	int octave = 63 - __builtin_clzll(size);
	return LARGEST_EXACT + 4 * octave + (size >> (octave - 2) & 3);
}

struct error *labels_find(const struct scanned_blocks *blocks, struct types *types,
			  uint32_t **labels)
{
	const struct subject *subject = types->subject;
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	TRY_ALLOCATE(*labels, blocks->spans.count);
	for (size_t block = 0; block < blocks->spans.count; block++) {
		struct span span = blocks->spans.items[block];
		uint32_t origin = blocks->origins.items[block];
		struct vtable vtable = { 0 };
		if (span.start % sizeof(uint64_t) == 0 && span.end - span.start >= sizeof(uint64_t))
			TRY(types_find(types, snapshot_word(&reader, span.start), &vtable));
		if (vtable.type && !vtable.offset)
			(*labels)[block] = vtable.type;
		else if (subject->is_complete && origin_is_recorded(origin))
			(*labels)[block] =
				LABEL_OF_CALL | subject->calls.items[origin_stack(origin)];
		else
			(*labels)[block] = LABEL_OF_SIZE | size_class(span.end - span.start);
	}
	return NULL;
}
