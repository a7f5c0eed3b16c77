/*
 * A trace's contents as lines of text that hold no ids, so that what was written can be compared
 * with what was read, by any reader. Numbers and strings are in hexadecimal.
 */
#pragma once

#include "format/reader.h"

/* Modules' runtimes, images' titles and frames' later names, which no event's line has. */
void describe_late_fields(const struct catalog *catalog, struct buffer *text);

void describe_header(const struct catalog *catalog, const struct trace_header *header,
		     struct buffer *text);
void describe_event(const struct catalog *catalog, const struct event *event, struct buffer *text);
void describe_mapping(const struct catalog *catalog, uint32_t id, struct buffer *text);

/* Reads to the end: a line for each event, "restart", and "live ..." for a checkpoint's blocks. */
MUST_CHECK struct error *describe_trace(struct trace_reader *reader, struct buffer *text);
