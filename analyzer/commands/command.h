/* The commands of `reel`. A new one is a file in commands/ and a row in cli/command_line.c. */
#pragma once

#include "analyzer/commands/inputs.h"
#include "analyzer/emit/json.h"
#include "analyzer/emit/output.h"

enum exit_status { STATUS_OK, STATUS_OVER_LIMIT, STATUS_BAD_INPUT, STATUS_NOT_WHOLE };

struct invocation {
	struct options options;
	enum exit_status status; /* if the command returns no error */
};

struct command {
	const char *name;
	const char *summary; /* one line, for the list of commands */
	const char *examples; /* whole lines, indented by two spaces */
	uint64_t options;
	bool shows_no_lines; /* so by default it reads no DWARF */
	bool compares; /* it takes two traces rather than one */
	struct error *(*run)(struct invocation *invocation);
};
