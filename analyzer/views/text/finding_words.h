/* The words for a finding that the text report and the page share. */
#pragma once

#include "analyzer/models/profile.h"
#include "analyzer/symbols/abbreviate.h"

/* "growing 311 KiB/s", "lost", "held", "stable", "unknown"; or else what became of it. */
struct unit_text finding_state(const struct finding *finding);

/* "3.7 MiB in 1,000 blocks, 12 stacks" */
void finding_put_size(const struct profile *profile, const struct finding *finding,
		      struct buffer *text);

/* "from handle (server.c:88), retry (server.c:102)", or nothing. */
void finding_put_callers(const struct profile *profile, const struct finding *finding,
			 struct buffer *text);

/* A frame in two short parts. One without a name has its address for a name, and no place. */
struct frame_words {
	struct short_name name;
	struct short_name place;
};

struct frame_words frame_words_of(const struct symbols *symbols, uint32_t call);

/* "handle (server.c:88)", or the name alone. */
void frame_put(const struct symbols *symbols, uint32_t call, struct buffer *text);

/* It leads with growth or with what a scan says, and else it is the profile's headline. */
MUST_CHECK struct error *findings_headline(const struct profile *profile, struct buffer *text);
