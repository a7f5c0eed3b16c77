/*
 * Where a report goes: a file, or standard output if the path is NULL or "-".
 *
 * Write freely to `file`; output_finish reports whatever went wrong.
 */
#pragma once

#include <stdbool.h>

#include "common/output_file.h"
#include "common/resolved_path.h"
#include "format/writer.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_RED, STYLE_YELLOW, STYLE_GREEN };

struct output {
	FILE *file;
	const char *name; /* set it to the path, and zero the rest */
	struct output_file replacement; /* without a name when the output is written in place */
	bool is_private; /* the file gets mode 0600, and under sudo belongs to the caller */
	bool colour;
};

/* Under sudo it refuses another user's symlink, which could lead to what only root may write. */
MUST_CHECK struct error *output_resolve(struct resolved_path *resolved, const char *path);

/* Refuses early, before a long read, an output that cannot be written. */
MUST_CHECK struct error *output_check(const char *path);

/* Whether the output is the same file as `input`, where "-" is standard input. */
bool output_would_overwrite(const char *path, const char *input);

/* Makes the output private unless `input` is a file that everyone may read. */
void output_inherit_privacy(struct output *output, const char *input);

/* Refuses to print what only another program can show. `example` is a name to suggest for -o. */
MUST_CHECK struct error *output_refuse_terminal(const struct output *output, const char *example);

/*
 * An existing file is replaced only by output_finish, so a failure leaves it as it was. An output
 * that has its `file` already stays as it is.
 */
MUST_CHECK struct error *output_open(struct output *output);

/* The same for a trace, which only its owner may read, and which appears only once complete. */
MUST_CHECK struct error *output_open_trace(struct output *output, const char *command,
					   struct trace_sink *sink);

/* Lets a trace's writer write to `file`. */
struct trace_sink output_sink(struct output *output);

/* Removes an unfinished file. */
void output_deinit(struct output *output);

/* Reports any failed write, and replaces the file. A pipe that its reader closed is no error. */
MUST_CHECK struct error *output_finish(struct output *output);

void output_style(const struct output *output, enum style style);

/* Writes as text_print does, in this style, and then returns to the plain one. */
void output_print(const struct output *output, enum style style, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* Whether the report and the messages end up in the same place. */
bool output_shares_stderr(const struct output *output);
