/* Leaks that are known and accepted: LeakSanitizer's `leak:` lines. A zeroed set is empty. */
#pragma once

#include "analyzer/symbols/symbols.h"

struct suppression {
	char *pattern;
	bool used;
};

struct suppressions {
	VECTOR(struct suppression) list;
	VECTOR(uint8_t) verdicts; /* by place, so that each is matched only once */
};

void suppressions_deinit(struct suppressions *suppressions);

MUST_CHECK struct error *suppressions_load(struct suppressions *suppressions, const char *path);

/* Adds the lines of a file: UTF-8, or UTF-16 after a byte-order mark. Errors start with `name`. */
MUST_CHECK struct error *suppressions_parse(struct suppressions *suppressions, const char *name,
					    const void *bytes, size_t size);

/* The pattern may be anywhere in the text, unless ^ or $ anchor it; * stands for anything. */
bool pattern_matches(const char *pattern, const char *text);

/* Whether a pattern matches the function, file or module of any frame. */
MUST_CHECK struct error *suppressions_match(struct suppressions *suppressions,
					    const struct symbols *symbols, uint32_t call,
					    bool *matched);
