#include "format/checkpoint_finder.h"

#include <string.h>
#include <unistd.h>

#include "common/cleanup.h"

static struct error *check_contents(int descriptor, off_t offset, const struct chunk_header *header,
				    bool *is_intact)
{
	*is_intact = false;
	if (header->stored_size > CHUNK_MAX_STORED_SIZE)
		return NULL;
	uint8_t *stored AUTO_FREE = malloc(header->stored_size + 1);
	TRY_MEMORY(stored);
	*is_intact =
		pread(descriptor, stored, header->stored_size, offset) == header->stored_size &&
		chunk_checksum(stored, header->stored_size) == header->stored_checksum;
	return NULL;
}

static struct error *follow_chunk(struct checkpoint_finder *finder, int descriptor, off_t offset,
				  const struct chunk_header *header)
{
	bool more_follows = header->flags & CHUNK_CHECKPOINT_FOLLOWS;
	bool is_intact = finder->candidate.kind && header->sequence == finder->next_sequence;
	finder->next_sequence = header->sequence + 1;
	finder->passed_bytes += header->kind == CHUNK_EVENTS ? header->raw_size : 0;
	if (header->kind == CHUNK_SEGMENT) {
		finder->candidate = *header;
		is_intact = more_follows && finder->passed_bytes >= finder->least_spared;
	}
	if (is_intact)
		TRY(check_contents(descriptor, offset, header, &is_intact));
	if (is_intact && !more_follows && header->kind == CHUNK_CHECKPOINT)
		finder->found = finder->candidate;
	if (!is_intact || !more_follows)
		finder->candidate.kind = 0;
	return NULL;
}

struct error *checkpoint_finder_search(struct checkpoint_finder *finder, int descriptor)
{
	uint8_t bytes[CHUNK_HEADER_SIZE];
	for (off_t offset = 0; !finder->is_done &&
			       pread(descriptor, bytes, sizeof(bytes), offset) == sizeof(bytes);) {
		if (memcmp(bytes, TRACE_MAGIC, TRACE_MAGIC_SIZE) == 0) {
			offset += TRACE_SIGNATURE_SIZE;
			continue;
		}
		struct chunk_header header;
		if (!offset || !chunk_header_decode(bytes, &header))
			break;
		offset += CHUNK_HEADER_SIZE;
		finder->is_done = header.from_time >= finder->before;
		/* Files may overlap, and the reader takes the first copy of a chunk. */
		if (!finder->is_done && header.kind != CHUNK_END &&
		    header.sequence >= finder->next_sequence)
			TRY(follow_chunk(finder, descriptor, offset, &header));
		offset += header.stored_size;
	}
	return NULL;
}
