#include "format/chunk_scanner.h"

#include "format/outline.h"

enum {
	/* A smaller chunk is decoded sooner than it is handed over. */
	THREAD_LEAST_RAW_SIZE = 64 << 10,
	MOST_QUEUED_BYTES = 32 << 20,
};

static struct scanned_chunk *queued(struct chunk_scanner *scanner, uint64_t index)
{
	return &scanner->queue[(scanner->first + index) % SCANNER_QUEUE_LENGTH];
}

static void drop_oldest(struct chunk_scanner *scanner)
{
	struct scanned_chunk *oldest = queued(scanner, 0);
	decoder_job_end(oldest->job);
	error_destroy(oldest->error);
	scanner->queued_bytes -= oldest->copy.size;
	buffer_deinit(&oldest->copy);
	scanner->first++;
	scanner->count--;
}

void chunk_scanner_deinit(struct chunk_scanner *scanner)
{
	while (scanner->count)
		drop_oldest(scanner);
	decoder_pool_destroy(scanner->pool);
	decompressor_deinit(&scanner->decompressor);
	file_set_deinit(&scanner->files);
}

struct error *chunk_scanner_set_plan(struct chunk_scanner *scanner, struct reading_plan plan,
				     uint64_t resolution)
{
	scanner->plan = scanner->files.has_pipe ? READ_EVERYTHING : plan;
	scanner->resolution = resolution;
	struct checkpoint_finder finder = { .before = scanner->plan.checkpoint_before,
					    .least_spared = plan.least_spared };
	if (finder.before)
		TRY(file_set_find_checkpoint(&scanner->files, &finder));
	scanner->start = finder.found;
	return plan.threads ? decoder_pool_create(plan.threads, &scanner->pool) : NULL;
}

/* A checkpoint is seldom needed, and only the sequencer knows when. */
static bool has_plain_events(const struct chunk_header *header)
{
	return header->kind == CHUNK_EVENTS && !(header->flags & CHUNK_CHECKPOINT_FOLLOWS);
}

static bool outline_suffices(struct chunk_scanner *scanner, const struct scanned_chunk *scanned,
			     struct outline *outline)
{
	const struct chunk *chunk = &scanned->chunk;
	const struct chunk_header *header = &chunk->header;
	kind_set wanted = reading_plan_kinds(&scanner->plan, header->from_time, header->to_time) &
			  ~scanned->dropped_kinds;
	if (!has_plain_events(header) || wanted == ALL_KINDS)
		return false;
	/* Hardly a chunk lacks blocks where they are wanted, so deriving would only cost time. */
	bool found = outline_find(header, chunk->stored, outline) ||
		     (!(wanted & kinds_with(IS_MEMORY)) &&
		      outline_derive(&scanner->decompressor, header, chunk->stored, outline));
	return found && !(outline->omitted & wanted);
}

static struct error *scan(struct chunk_scanner *scanner, struct scanned_chunk *scanned)
{
	struct chunk *chunk = &scanned->chunk;
	TRY(file_set_next(&scanner->files, chunk));
	const struct input *input = &file_set_reader(&scanner->files)->input;
	scanned->file_name = input->name;
	scanned->bytes_read = scanner->files.earlier_bytes + input->offset;
	if (chunk->state != CHUNK_INTACT)
		return NULL;

	if (chunk->header.sequence < scanner->start.sequence &&
	    chunk->header.to_time <= scanner->start.from_time)
		scanned->dropped_kinds = CHECKPOINT_KINDS;
	struct outline outline;
	bool is_outlined = outline_suffices(scanner, scanned, &outline);
	struct cursor needed = is_outlined ? outline.payload : chunk->stored;
	buffer_put(&scanned->copy, needed.at, cursor_left(&needed));
	scanner->queued_bytes += scanned->copy.size;
	TRY(buffer_check(&scanned->copy));
	chunk->stored = cursor_over(scanned->copy.bytes, scanned->copy.size);
	scanned->events = (struct coded_events){ &chunk->header, scanner->resolution, chunk->stored,
						 is_outlined };
	if (scanner->pool && !is_outlined && has_plain_events(&chunk->header) &&
	    chunk->header.raw_size >= THREAD_LEAST_RAW_SIZE)
		scanned->job = decoder_pool_add(scanner->pool, &scanned->events);
	return NULL;
}

/* Looking ahead in a pipe would hold back the events that have come. */
static bool should_look_ahead(const struct chunk_scanner *scanner)
{
	return scanner->pool && !scanner->files.has_pipe && !scanner->is_exhausted &&
	       scanner->count < SCANNER_QUEUE_LENGTH && scanner->queued_bytes < MOST_QUEUED_BYTES &&
	       decoder_pool_has_room(scanner->pool);
}

struct error *chunk_scanner_next(struct chunk_scanner *scanner, const struct scanned_chunk **chunk)
{
	if (scanner->count)
		drop_oldest(scanner);
	while (!scanner->count || should_look_ahead(scanner)) {
		struct scanned_chunk *scanned = queued(scanner, scanner->count++);
		*scanned = (struct scanned_chunk){ 0 };
		scanned->error = scan(scanner, scanned);
		scanner->is_exhausted = scanned->error || scanned->chunk.state == CHUNK_ABSENT;
	}
	struct scanned_chunk *next = queued(scanner, 0);
	TRY(TAKE(next->error));
	/* The reports that follow can use the threads' memory. */
	if (next->chunk.state == CHUNK_ABSENT)
		decoder_pool_destroy(TAKE(scanner->pool));
	*chunk = next;
	return NULL;
}
