/*
 * Finds the allocator functions that a module defines, and decides which get an entry patch.
 *
 * It reads only the module's file. The agent asks before it patches a module, and the recorder asks
 * about the command before it chooses a method.
 */
#pragma once

#include "common/allocator_functions.h"
#include "recorder/agent/patches/module_file.h"
#include "recorder/agent/patches/relocator.h"

enum verdict {
	VERDICT_NEEDLESS, /* its calls are seen in another way, or it is another's alias */
	VERDICT_PATCH,
	VERDICT_UNMOVABLE,
};

struct definition {
	const char *symbol; /* in the file's bytes */
	struct allocator_name name;
	uint64_t address; /* the module's own */
	uint64_t size; /* 0 if it is unknown, or the symbol is an indirect function's resolver */
	bool is_local;
	enum verdict verdict;
	struct displaced displaced;
};

/* All the names of three allocators together fit. */
enum { MAX_DEFINITIONS = 256 };

struct survey {
	/* The caller sets these. */
	const struct module_file *file;
	bool may_move_calls;
	bool is_libc; /* whose strdup calls malloc, and belongs in the stack */
	/* Whether interposition brings every call of that definition to a hook. It may be NULL. */
	bool (*is_interposed)(const struct survey *survey, const struct definition *definition);
	uint64_t bias; /* for that function's use */

	bool overflows; /* there are more definitions than these */
	size_t count;
	struct definition definitions[MAX_DEFINITIONS];
};

void survey_run(struct survey *survey);

/* How many definitions have that verdict. */
size_t survey_count(const struct survey *survey, enum verdict verdict);
