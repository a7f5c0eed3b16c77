/* LeakSanitizer's patterns, and the texts of a frame that it would hold them against. */
#pragma once

#include "analyzer/symbols/symbols.h"
#include "common/heap_call.h"

/* The pattern may be anywhere in the text, unless ^ or $ anchor it; * stands for anything. */
bool pattern_matches(const char *pattern, const char *text);

/* Whether it matches the function, the source file or the module of a place. */
bool pattern_matches_place(const char *pattern, const struct symbols *symbols, uint32_t place_id);

/* A pattern with ^ can match a place only at the start of one of these. Returns their number. */
enum { PLACE_TEXTS = 4 };
size_t place_texts(const struct symbols *symbols, uint32_t place_id,
		   const char *texts[PLACE_TEXTS]);

/* How much of its distinct name a pattern has to match: all but the compiler's suffix. */
size_t function_pattern_length(const struct function *function);

/* LeakSanitizer's stacks start in the allocator, where a trace has only the kind of call. */
bool pattern_matches_allocator(const char *pattern, enum heap_call call);
