#include "format/outline.h"

#include "format/event_model.h"

enum {
	/* A kind is rare with up to one in so many of a chunk's events, and up to so many. */
	RARE_SHARE = 64,
	RARE_COUNT = 2048,
};

bool outline_find(const struct chunk_header *header, struct cursor stored, struct outline *outline)
{
	size_t frame = header->flags & CHUNK_HAS_OUTLINE ? stored_frame_size(stored) : 0;
	if (!frame)
		return false;
	cursor_slice(&stored, frame);
	outline->omitted = cursor_varint(&stored);
	outline->payload = cursor_slice(&stored, cursor_varint(&stored));
	return !stored.failed;
}

bool outline_derive(struct decompressor *decompressor, const struct chunk_header *header,
		    struct cursor stored, struct outline *outline)
{
	struct cursor operations;
	if (!decompress_first_column(decompressor, header, stored, &operations))
		return false;
	*outline = (struct outline){ .omitted = kinds_of_operations(operations) };
	return true;
}

void outline_encode(kind_set omitted, const struct buffer *payload, struct buffer *output)
{
	buffer_put_varint(output, omitted);
	buffer_put_varint(output, payload->size);
	buffer_put(output, payload->bytes, payload->size);
	output->failed |= payload->failed;
}

kind_set kinds_of_operations(struct cursor operations)
{
	/* Most stretches are of the heap alone, and the compiler makes vector code of that test. */
	enum { STRETCH = 64 };
	static_assert(EVENT_ALLOC == 0 && EVENT_FREE == 1, "the heap's kinds differ in one bit");

	kind_set kinds = 0;
	while (cursor_left(&operations)) {
		struct cursor stretch =
			cursor_slice(&operations, MIN(cursor_left(&operations), STRETCH));
		uint8_t bits = OPERATION_KIND_MASK;
		if (cursor_left(&stretch) == STRETCH) {
			bits = 0;
			for (int index = 0; index < STRETCH; index++)
				bits |= stretch.at[index];
		}
		if ((bits & OPERATION_KIND_MASK) <= EVENT_FREE) {
			kinds |= KIND(EVENT_ALLOC) | KIND(EVENT_FREE);
			continue;
		}
		while (cursor_left(&stretch))
			kinds |= KIND(cursor_byte(&stretch) & OPERATION_KIND_MASK);
	}
	return kinds;
}

void outline_draft_deinit(struct outline_draft *draft)
{
	vector_deinit(&draft->events);
	buffer_deinit(&draft->readings);
}

void outline_draft_clear(struct outline_draft *draft)
{
	memset(draft->counts, 0, sizeof(draft->counts));
	draft->events.count = draft->readings.size = 0;
}

struct error *outline_draft_add(struct outline_draft *draft, const struct event *event,
				uint64_t time)
{
	/* No query needs a sample from outside its window. */
	if (event->kind == EVENT_CPU_SAMPLE || ++draft->counts[event->kind] > RARE_COUNT)
		return NULL;
	for (int index = 0; event->kind == EVENT_COUNTERS && index < COUNTERS_MAX; index++) {
		static const struct counter_reading absent;
		buffer_put(&draft->readings,
			   event->counters.present >> index & 1 ? &event->counters.readings[index]
								: &absent,
			   sizeof(absent));
	}
	TRY(buffer_check(&draft->readings));
	struct event copy = *event;
	copy.time = time;
	return VECTOR_PUSH(&draft->events, copy);
}

kind_set outline_draft_choose(struct outline_draft *draft, size_t total)
{
	const struct counter_reading *readings = (const void *)draft->readings.bytes;
	kind_set chosen = 0;
	size_t kept = 0;
	VECTOR_FOR_EACH(event, &draft->events) {
		if (draft->counts[event->kind] > MIN(total / RARE_SHARE, RARE_COUNT))
			continue;
		if (event->kind == EVENT_COUNTERS) {
			event->counters.readings = readings;
			readings += COUNTERS_MAX;
		}
		chosen |= KIND(event->kind);
		draft->events.items[kept++] = *event;
	}
	draft->events.count = kept;
	return chosen;
}
