/*
 * Where a report goes: the file of -o, or standard output.
 *
 * Write freely to `file`; output_finish reports whatever went wrong.
 */
#pragma once

#include "analyzer/commands/options.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_RED, STYLE_YELLOW, STYLE_GREEN };

struct output {
	FILE *file;
	const char *name;
	char *temporary; /* the file's name until it is complete; NULL when writing in place */
	bool colour;
};

/* Refuses early, before a long read, an output that is unwritable or is one of the inputs. */
MUST_CHECK struct error *output_check(const struct options *options);

/* For what only another program can show. `example` is a name to suggest for -o. */
MUST_CHECK struct error *output_refuse_terminal(const struct options *options, const char *example);

/* An existing file is replaced only by output_finish, so a failure leaves it as it was. */
MUST_CHECK struct error *output_init(struct output *output, const struct options *options);

/* The same for a file that only its owner may read, and that appears only once complete. */
MUST_CHECK struct error *output_init_private(struct output *output, const struct options *options);

/* Removes an unfinished file. */
void output_deinit(struct output *output);

/* A pipe that its reader closed is no error. */
MUST_CHECK struct error *output_finish(struct output *output);

void output_style(const struct output *output, enum style style);

/* Whether the report and the messages end up in the same place. */
bool output_shares_stderr(const struct output *output);
