/* A seeded trace in memory, with a description of what each of its chunks holds. */
#pragma once

#include "format/chunk.h"
#include "format/writer.h"
#include "tests/unit/support/describe.h"
#include "tests/unit/support/random_events.h"

/* What one call of the sink received. */
struct test_piece {
	struct chunk_header header; /* zeroed for the signature */
	size_t offset;
	size_t size;
	size_t text_end; /* how much of `text` is read once this piece is */
	struct buffer checkpoint; /* at a segment's start: what a reader that starts there gives */
	struct buffer end_record; /* for the pieces before this one */
};

/* Whether it is a part of a checkpoint, other than the start of the segment. */
static inline bool test_piece_in_checkpoint(const struct test_piece *piece)
{
	return piece->header.kind == CHUNK_CHECKPOINT ||
	       (piece->header.kind != CHUNK_SEGMENT &&
		piece->header.flags & CHUNK_CHECKPOINT_FOLLOWS);
}

struct test_trace {
	struct random_events random;
	struct trace_writer *writer;
	struct buffer bytes;
	struct buffer text; /* as describe_trace gives it */
	VECTOR(struct test_piece) pieces;
	VECTOR(struct event) notes;
};

struct test_trace_plan {
	uint64_t seed;
	uint64_t resolution;
	int segments;
	int flushes; /* in each segment */
	int events; /* at most, for each flush or checkpoint */
	bool checkpoints; /* in each segment but the first */
};

/* The trace must not move. */
void test_trace_init(struct test_trace *trace, struct test_trace_plan plan);
void test_trace_deinit(struct test_trace *trace);

/* The index of the piece that starts this segment, or of the end record. */
size_t test_trace_segment(const struct test_trace *trace, int segment);

/* Appends the pieces from `first` up to, but without, `last`. */
void test_trace_copy(const struct test_trace *trace, size_t first, size_t last,
		     struct buffer *file);

/* Appends the description of those pieces, without checkpoints. */
void test_trace_expect(const struct test_trace *trace, size_t first, size_t last,
		       struct buffer *text);

/* Appends what a reader gives when it misses those pieces, and goes on at `last`. */
void test_trace_expect_gap(struct test_trace *trace, size_t first, size_t last, const char *reason,
			   struct buffer *text);

struct trace_sink sink_into(struct buffer *file);

/* A descriptor from which the bytes can be read. */
int descriptor_with(const void *bytes, size_t size);

/* Replaces `text` with the description of a file. */
MUST_CHECK struct error *read_back(const struct buffer *file, struct buffer *text,
				   struct trace_status *status);

#define ASSERT_SAME_TEXT(text, expected) assert_same_text(text, expected, __FILE__, __LINE__)
void assert_same_text(const struct buffer *text, const struct buffer *expected, const char *file,
		      int line);
