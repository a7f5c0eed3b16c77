/* What a reader must know in order to trust a report. A zeroed list is empty. */
#pragma once

#include <stdbool.h>

#include "common/vector.h"

enum warning_level {
	WARNING_REMARK, /* is said in the report */
	WARNING_LOUD, /* also goes to standard error, in case a program reads the report */
};

struct warning {
	char *text;
	enum warning_level level;
	bool is_of_coverage; /* it is about what the trace lacks, and not about one report on it */
};

struct warnings {
	VECTOR(struct warning) list;
};

void warnings_deinit(struct warnings *warnings);

/* The same text is kept once. */
MUST_CHECK struct error *warnings_add(struct warnings *warnings, enum warning_level level,
				      const char *format, ...) PRINTF_LIKE(3, 4);

/* Adds all of `others`, each after `prefix`. */
MUST_CHECK struct error *warnings_merge(struct warnings *warnings, const char *prefix,
					const struct warnings *others);
