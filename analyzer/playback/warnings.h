/* What a reader must know in order to trust a report. A zeroed list is empty. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/emit/output.h"
#include "common/vector.h"

enum warning_level {
	WARNING_REMARK, /* said in the report */
	WARNING_LOUD, /* and on standard error, for those who only see the report through a program
		       */
};

struct warning {
	char *text;
	enum warning_level level;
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

/* As lines of a text report, and as the key "warnings". Loud ones also go to standard error. */
void warnings_write_text(const struct warnings *warnings, const struct output *output);
void warnings_write_json(const struct warnings *warnings, struct json *json);

/* Says those of at least this level on standard error: for formats with no place for them. */
void warnings_announce(const struct warnings *warnings, enum warning_level least);
