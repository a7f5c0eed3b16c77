/* Finds and checks the chunks of one file, and steps over damage between them. */
#pragma once

#include "format/chunk.h"
#include "format/input.h"

struct chunk_reader {
	struct input input;
	uint64_t checked_in_vain; /* bytes, in chunks that failed their checksum */
};

enum chunk_state {
	CHUNK_INTACT,
	CHUNK_SIGNATURE, /* not a chunk: a file starts here */
	CHUNK_DAMAGED,
	CHUNK_CUT, /* the file ends within it */
	CHUNK_ABSENT, /* the file has ended */
};

struct chunk {
	enum chunk_state state;
	const char *damage;
	uint64_t offset;
	struct chunk_header header;
	struct cursor stored; /* valid until the next chunk is read */
};

/* If the file is no trace, this fails and says what it is. Call deinit after a failure too. */
MUST_CHECK struct error *chunk_reader_init(struct chunk_reader *reader, int descriptor,
					   const struct byte_source *source, const char *name);
void chunk_reader_deinit(struct chunk_reader *reader);

/* Looks a little way ahead for an intact chunk header, and consumes nothing. */
MUST_CHECK struct error *chunk_reader_preview(struct chunk_reader *reader,
					      struct chunk_header *header, bool *found);

/* Damage is no error: it shows in the chunk's state. */
MUST_CHECK struct error *chunk_reader_next(struct chunk_reader *reader, struct chunk *chunk);
