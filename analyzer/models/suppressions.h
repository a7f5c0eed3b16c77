/*
 * Leaks that are known and accepted: LeakSanitizer's `leak:` lines, from the user's files and from
 * the __lsan_default_suppressions of the recorded modules. A zeroed set is empty.
 */
#pragma once

#include "analyzer/models/patterns.h"
#include "common/map.h"

struct suppression {
	char *pattern;
	bool used;
	uint32_t next; /* private: the one before it with the same start, plus one */
};

struct suppressions {
	VECTOR(struct suppression) list; /* a module's own are not among these */
	bool uses_defaults; /* whether the modules' own count too */

	/* The rest is private. */
	VECTOR(uint8_t) matches; /* by allocator and then by place, so that each is matched once */
	struct map by_start; /* by the hash of the text after ^: an index in `list`, plus one */
	bool mappings_read;
	VECTOR(struct suppressions *) defaults; /* by module; NULL until they are needed */
	struct map first_link; /* by image: an index in `links`, plus one */
	VECTOR(struct module_link {
		uint32_t module;
		uint32_t next; /* plus one */
	}) links;
};

/* What of a site decides whether it is suppressed. */
struct suppression_subject {
	uint32_t image;
	uint32_t call; /* with all its frames */
	enum heap_call heap_call;
};

void suppressions_deinit(struct suppressions *suppressions);

MUST_CHECK struct error *suppressions_add(struct suppressions *suppressions, const char *text);
MUST_CHECK struct error *suppressions_load(struct suppressions *suppressions, const char *path);

/* Adds the lines of a file: UTF-8, or UTF-16 after a byte-order mark. Errors start with `name`. */
MUST_CHECK struct error *suppressions_parse(struct suppressions *suppressions, const char *name,
					    const void *bytes, size_t size);

/*
 * Whether a pattern matches the allocator, or the function, file or module of any frame. The trace
 * must have been played. What is amiss with a module's own patterns is added to `notes`, once.
 */
MUST_CHECK struct error *suppressions_match(struct suppressions *suppressions,
					    const struct symbols *symbols,
					    struct suppression_subject subject,
					    struct warnings *notes, bool *matched);

/* From here on, only the patterns that match again count as used. */
void suppressions_forget_uses(struct suppressions *suppressions);
