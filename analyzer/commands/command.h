/* The commands of `reel`. A new one is a file in commands/ and a row in cli/command_line.c. */
#pragma once

#include "analyzer/commands/options.h"
#include "analyzer/edit/redacted_copy.h"
#include "analyzer/emit/json.h"
#include "analyzer/emit/output.h"
#include "analyzer/models/profile.h"
#include "analyzer/models/timeline.h"
#include "format/recording_list.h"

enum exit_status { STATUS_OK, STATUS_OVER_LIMIT, STATUS_BAD_INPUT, STATUS_NO_ANSWER };

/* What a command works with. Its caller releases all of it. */
struct invocation {
	struct options options;
	/* With --watch or --redact, one of these is read in place of the files. */
	const struct byte_source *source;
	struct temporary_trace redacted;
	struct analysis
		*analysis; /* the header is read; of two traces that are compared, the first */
	struct analysis *second; /* or the baseline */
	struct recording_list merged; /* with --merge; the analysis is then of all of these */
	struct output output; /* the command opens it once it has something to write */
	enum exit_status status; /* if the command returns no error */
};

struct command {
	const char *name;
	const char *summary; /* one line, for the list of commands */
	const char *examples; /* whole lines, indented by two spaces */
	uint64_t options;
	bool shows_no_lines; /* so by default it reads no DWARF */
	bool compares; /* it takes two traces rather than one */
	bool reads_twice;
	bool redacts_itself; /* else --redact makes it read a redacted copy */
	const char *example; /* of a name for -o, if the output is not for a terminal */
	bool (*writes_folder)(const struct options *options); /* as -o names; NULL for never */
	struct error *(*run)(struct invocation *invocation);
};

/* Opens the traces that the options name, and runs the command on them. */
MUST_CHECK struct error *command_run(const struct command *command, struct invocation *invocation);

/* The first half of that. */
MUST_CHECK struct error *command_open_traces(const struct command *command,
					     struct invocation *invocation);

/* That of --of; else cpu or off-cpu if recorded, unless an option is about memory; else leaked. */
enum cost chosen_cost(const struct options *options, const struct analysis *analysis);

/* Plays the trace for that cost. */
MUST_CHECK struct error *read_chosen_profile(struct invocation *invocation,
					     struct profile **profile);

struct timeline_query timeline_query_of(const struct options *options);
