/* The words for the parts of the RSS that the text and the page share. */
#pragma once

#include <stdio.h>

#include "analyzer/models/memory.h"
#include "analyzer/models/own_frames.h"

extern const struct memory_part_row {
	const char *key; /* in JSON */
	const char *name; /* for people */
} memory_parts[PART_COUNT];

enum { MEMORY_SECTIONS = 5 };

/* The parts whose memory has sites. */
extern const struct memory_section {
	enum memory_part part;
	const char *key;
	const char *title;
	const char *noun;
	const char *count_key;
} memory_sections[MEMORY_SECTIONS];

/* Returns the first of the part's sites. */
const struct memory_site *memory_sites_of(const struct memory_explanation *explanation,
					  enum memory_part part, size_t *count);

/* How many of those have a hundredth of the RSS. Only --top shows the others. */
size_t memory_count_notable(const struct memory_summary *summary, const struct memory_site *sites,
			    size_t count);

static inline bool memory_has_part(const struct memory_summary *summary, enum memory_part part)
{
	return summary->end.parts[part] || (summary->has_change && summary->start.parts[part]);
}

static inline int64_t memory_rss_change(const struct memory_summary *summary)
{
	return (int64_t)(summary->end.rss - summary->start.rss);
}

/* " at 8.0 s, against 100 ms", which follows the word RSS. */
void memory_write_basis(const struct memory_summary *summary, FILE *file);

/* Where in the program a site is: "grow (pool.c:12) < main (main.c:40)". */
void memory_put_origin(const struct own_frames *own, uint32_t call, struct buffer *text);
