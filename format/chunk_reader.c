#include "format/chunk_reader.h"

#include "format/header.h"
#include "format/identify.h"

enum {
	SCAN_SIZE = 64 << 10,
	/* input_charge counts this many bytes for each chunk, however small it is. */
	CHUNK_CHARGE = 8,
};

/* Whether the bytes start with the marker, as far as they go. */
static bool agrees_with(struct cursor bytes, const char *marker, size_t size)
{
	return memcmp(bytes.at, marker, MIN(cursor_left(&bytes), size)) == 0;
}

static bool is_chunk_header(struct cursor bytes, struct chunk_header *header)
{
	return cursor_left(&bytes) >= CHUNK_HEADER_SIZE && chunk_header_decode(bytes.at, header);
}

static bool is_signature(struct cursor bytes)
{
	return cursor_left(&bytes) >= TRACE_SIGNATURE_SIZE &&
	       agrees_with(bytes, TRACE_MAGIC, TRACE_MAGIC_SIZE);
}

/* A sync point is a signature or an intact chunk header. Moves on to the first, or to the end. */
static bool find_sync_point(struct cursor *bytes)
{
	struct chunk_header header;
	for (; cursor_left(bytes); bytes->at++) {
		if ((*bytes->at == (uint8_t)CHUNK_SYNC[0] && is_chunk_header(*bytes, &header)) ||
		    (*bytes->at == (uint8_t)TRACE_MAGIC[0] && is_signature(*bytes)))
			return true;
	}
	return false;
}

static struct error *check_is_trace(struct input *input)
{
	struct cursor start;
	TRY(input_peek(input, TRACE_SIGNATURE_SIZE, &start));
	if (is_signature(start))
		return NULL;

	TRY(input_peek(input, SCAN_SIZE, &start));
	if (input->wrapper_damaged && cursor_left(&start) < TRACE_SIGNATURE_SIZE)
		return error_create("%s is compressed, and does not decompress: copy it again as "
				    "binary",
				    input->name);
	if (!cursor_left(&start) && input->wrapped)
		return error_create("%s is compressed, and empty or cut short: copy it again",
				    input->name);
	if (!cursor_left(&start))
		return error_create("%s is empty: record a trace with reel-record", input->name);
	if (agrees_with(start, TRACE_MAGIC, TRACE_MAGIC_SIZE))
		return error_create("%s ends within its signature: copy it again", input->name);

	/*
	 * The file is still read if only its signature is damaged, or if something such as a login
	 * script has printed text ahead of it.
	 */
	struct cursor sync_point = start;
	bool found = find_sync_point(&sync_point);
	if (found && sync_point.at - start.at == TRACE_SIGNATURE_SIZE)
		return NULL;
	const char *verdict = identify_by_magic(start);
	/* Re-encoding as UTF-8 leaves the signature behind one more byte, and breaks all chunks. */
	bool has_signature = found && is_signature(sync_point);
	cursor_slice(&sync_point, 1);
	if (!verdict && !(has_signature && find_sync_point(&sync_point)))
		verdict = identify_text(start);
	if (verdict)
		return error_create("%s %s", input->name, verdict);
	if (has_signature)
		return NULL;
	if (found)
		return error_create("%s is a piece of a trace without its start: copy it again",
				    input->name);
	return error_create("%s is not a Reel trace: give a file that reel-record wrote",
			    input->name);
}

struct error *chunk_reader_init(struct chunk_reader *reader, int descriptor,
				const struct byte_source *source, const char *name)
{
	*reader = (struct chunk_reader){ 0 };
	TRY(input_init(&reader->input, descriptor, source, name));
	return check_is_trace(&reader->input);
}

void chunk_reader_deinit(struct chunk_reader *reader)
{
	input_deinit(&reader->input);
}

struct error *chunk_reader_preview(struct chunk_reader *reader, struct chunk_header *header,
				   bool *found)
{
	struct cursor ahead;
	TRY(input_peek(&reader->input, 2 * SCAN_SIZE, &ahead));
	while (find_sync_point(&ahead) && is_signature(ahead))
		ahead.at++;
	*found = is_chunk_header(ahead, header);
	return NULL;
}

/* Reports damage here, and moves on by at least `skip` bytes to the next sync point or the end. */
static struct error *skip_damage(struct chunk_reader *reader, struct chunk *chunk, size_t skip,
				 const char *damage)
{
	chunk->state = CHUNK_DAMAGED;
	chunk->damage = damage;
	input_skip(&reader->input, skip);
	for (;;) {
		struct cursor ahead;
		TRY(input_peek(&reader->input, SCAN_SIZE, &ahead));
		size_t size = cursor_left(&ahead);
		if (find_sync_point(&ahead) || size < SCAN_SIZE) {
			input_skip(&reader->input, size - cursor_left(&ahead));
			return NULL;
		}
		/* A header may straddle the end of what was searched. */
		input_skip(&reader->input, size - CHUNK_HEADER_SIZE);
	}
}

static struct error *skip_cut(struct chunk_reader *reader, struct chunk *chunk, struct cursor rest)
{
	size_t size = cursor_left(&rest);
	rest.at++;
	if (find_sync_point(&rest))
		return skip_damage(reader, chunk, 1, "bytes are missing");
	chunk->state = CHUNK_CUT;
	input_skip(&reader->input, size);
	return NULL;
}

static struct error *read_signature(struct chunk_reader *reader, struct chunk *chunk,
				    struct cursor bytes)
{
	cursor_slice(&bytes, TRACE_MAGIC_SIZE);
	unsigned version = cursor_unsigned(&bytes, 2);
	if (!version)
		return skip_damage(reader, chunk, 1, "the signature has no version");
	if (version > FORMAT_VERSION)
		return error_create("%s has format version %u, and this reel reads up to %d: use a "
				    "newer reel",
				    reader->input.name, version, FORMAT_VERSION);
	chunk->state = CHUNK_SIGNATURE;
	input_skip(&reader->input, TRACE_SIGNATURE_SIZE);
	return NULL;
}

static struct error *read_stored(struct chunk_reader *reader, struct chunk *chunk)
{
	const struct chunk_header *header = &chunk->header;
	if (header->stored_size > CHUNK_MAX_STORED_SIZE || header->raw_size > CHUNK_MAX_RAW_SIZE)
		return skip_damage(reader, chunk, 1, "a chunk is larger than the limit of 32 MiB");

	size_t size = CHUNK_HEADER_SIZE + header->stored_size;
	struct cursor bytes;
	TRY(input_peek(&reader->input, size, &bytes));
	if (cursor_left(&bytes) < size)
		return skip_cut(reader, chunk, bytes);
	cursor_slice(&bytes, CHUNK_HEADER_SIZE);
	if (chunk_checksum(bytes.at, header->stored_size) != header->stored_checksum) {
		/*
		 * If bytes are missing, the next chunk starts inside this one. But to look there
		 * every time would take quadratic time on a file made of nested headers.
		 */
		reader->checked_in_vain += size;
		bool look_inside =
			reader->checked_in_vain <= 2 * (chunk->offset + CHUNK_MAX_STORED_SIZE);
		return skip_damage(reader, chunk, look_inside ? 1 : size,
				   "a chunk fails its checksum");
	}
	input_skip(&reader->input, size);
	chunk->state = CHUNK_INTACT;
	chunk->stored = bytes;
	return input_charge(&reader->input, CHUNK_CHARGE + MIN(header->stored_size,
							       chunk_least_stored_size(header)));
}

struct error *chunk_reader_next(struct chunk_reader *reader, struct chunk *chunk)
{
	struct input *input = &reader->input;
	*chunk = (struct chunk){ .state = CHUNK_ABSENT, .offset = input->offset };
	struct cursor bytes;
	TRY(input_peek(input, CHUNK_HEADER_SIZE, &bytes));
	if (!cursor_left(&bytes)) {
		if (input->wrapper_damaged) {
			chunk->state = CHUNK_DAMAGED;
			chunk->damage = "the compression around the trace is damaged";
			input->wrapper_damaged = false;
		}
		return NULL;
	}
	if (is_chunk_header(bytes, &chunk->header))
		return read_stored(reader, chunk);
	if (is_signature(bytes))
		return read_signature(reader, chunk, bytes);
	if (!chunk->offset)
		return skip_damage(reader, chunk, 1,
				   "something else stands in place of the signature");
	if (!agrees_with(bytes, CHUNK_SYNC, CHUNK_SYNC_SIZE))
		return skip_damage(reader, chunk, 1, "no chunk starts there");
	if (cursor_left(&bytes) < CHUNK_HEADER_SIZE)
		return skip_cut(reader, chunk, bytes);
	return skip_damage(reader, chunk, 1, "a chunk header fails its checksum");
}
