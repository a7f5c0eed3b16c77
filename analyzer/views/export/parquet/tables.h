/*
 * The Parquet tables of one recording. docs/export.md has their schema, which is a promise: a
 * column may be added at a table's end, and none may change.
 *
 * Dumps of a flight recorder overlap, but each starts where a segment does. So every row that adds
 * up belongs to one segment, and a query takes each segment from one export only.
 */
#pragma once

#include "analyzer/emit/parquet.h"
#include "analyzer/models/profile.h"
#include "analyzer/playback/image_names.h"
#include "analyzer/views/export/event_rows.h"
#include "analyzer/views/export/export.h"

/* A table's file, which stays hidden until all are finished. */
struct table_file {
	const char *name; /* NULL if it is not written */
	struct output output;
	struct parquet *parquet;
};

struct segment {
	uint64_t sequence;
	uint64_t start;
};

struct tables {
	const struct export_job *job;
	struct playback *playback;
	struct table_file recordings, stacks, findings, costs, blocks, events;
	VECTOR(struct segment) segments; /* so far; there is at least one */
	stack_uses uses;

	/* For blocks.c: */
	struct block_follower {
		struct live_space live;
		struct tables *tables;
	} followers[SPACE_COUNT];
	struct intern_table origins;
	struct map exit_segments; /* by the image that owned the leaks */

	/* For costs.c: */
	uint64_t step;
	struct intern_table sums;

	/* For events.c: */
	struct counter_columns counters;
	uint64_t event_count;

	/* For stacks.c: */
	struct buffer names;
	VECTOR(uint64_t) hashes; /* by stack, once stacks_write has run */
};

/* The columns follow recording_id and export_id. */
MUST_CHECK struct error *table_open(const struct tables *tables, struct table_file *table,
				    const char *name, const struct table_column *columns,
				    size_t column_count);
MUST_CHECK struct error *table_add_row(struct table_file *table, const struct cell *cells);

/* Nanoseconds since 1970, of a time in the recording. */
static inline uint64_t wall_clock(const struct tables *tables, uint64_t time)
{
	uint64_t start = tables->playback->header->wall_clock_start;
	return start + MIN(time, UINT64_MAX - start);
}

static inline struct cell time_cell(const struct tables *tables, uint64_t time)
{
	return cell_number(wall_clock(tables, time) / MICROSECOND);
}

static inline struct cell string_cell(const struct tables *tables, uint32_t string)
{
	return cell_text(catalog_string(tables->playback->catalog, string));
}

static inline struct cell pid_cell(const struct tables *tables, uint32_t image)
{
	return cell_if(image, catalog_image(tables->playback->catalog, image)->pid);
}

static inline struct cell program_cell(const struct tables *tables, uint32_t image)
{
	return cell_text(image_short_name(tables->playback->catalog, image));
}

static inline uint64_t current_segment(const struct tables *tables)
{
	return tables->playback->status->segment_sequence;
}

/* These two tables are written as the trace is played. */
MUST_CHECK struct error *blocks_begin(struct tables *tables);
MUST_CHECK struct error *blocks_consume(struct tables *tables, const struct event_batch *batch);
MUST_CHECK struct error *events_begin(struct tables *tables);
MUST_CHECK struct error *events_add(struct tables *tables, const struct event *event,
				    bool checkpoint);

/* Who allocated a block. */
struct origin {
	uint32_t image;
	uint32_t stack;
	uint32_t cache; /* string */
};

void costs_begin(struct tables *tables);
MUST_CHECK struct error *costs_add_time(struct tables *tables, const struct event *event);
/* The event allocates the amount, or else `is_freed` is set. */
MUST_CHECK struct error *costs_add_memory(struct tables *tables, const struct event *event,
					  const struct origin *origin, struct amount amount,
					  bool is_freed);

/* The rest need the whole trace and its symbols. `leaks` is NULL if it has no memory. */
MUST_CHECK struct error *matched_name_copy(const struct symbols *symbols, uint32_t call,
					   char **copy);
MUST_CHECK struct error *stack_hash(struct tables *tables, uint32_t call, uint64_t *hash);
MUST_CHECK struct error *stacks_write(struct tables *tables);
MUST_CHECK struct error *costs_write(struct tables *tables);
MUST_CHECK struct error *findings_write(struct tables *tables, const struct profile *leaks);
MUST_CHECK struct error *recordings_write(struct tables *tables, const struct profile *leaks);
