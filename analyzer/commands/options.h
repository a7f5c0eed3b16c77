/*
 * The options of all commands. A new one needs an id, a member here and a row in options.c; each
 * command lists the ids that it takes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/lists.h"

/* The help lists the options in this order. */
enum option_id {
	OPTION_MERGE,
	OPTION_FORMAT,
	OPTION_TABLE,
	OPTION_OF,
	OPTION_SPACE,
	OPTION_OLDER_THAN,
	OPTION_GROUP_BY,
	OPTION_WRAPPER,
	OPTION_OBJECTS,
	OPTION_WATCH,
	OPTION_SUPPRESSIONS,
	OPTION_NO_BUILTIN_SUPPRESSIONS,
	OPTION_FAIL_OVER,
	OPTION_FAIL_ON,
	OPTION_BASELINE,
	OPTION_WRITE_SUPPRESSIONS,
	OPTION_EVENT,
	OPTION_TID,
	OPTION_FOCUS,
	OPTION_IGNORE,
	OPTION_ADDRESS,
	OPTION_STACKS,
	OPTION_SPEED,
	OPTION_STEP,
	OPTION_REDACT,
	OPTION_INDEX,
	OPTION_FROM,
	OPTION_TO,
	OPTION_PID,
	OPTION_COMMAND,
	OPTION_SYMBOLS,
	OPTION_DEBUG_DIR,
	OPTION_SYSROOT,
	OPTION_TOP,
	OPTION_JSON,
	OPTION_CSV,
	OPTION_FLAME,
	OPTION_MAX_MEMORY,
	OPTION_OUTPUT,
	OPTION_HELP,
	OPTION_COUNT,
};

/* A set of options has one bit for each id. */
#define TAKES(name) (UINT64_C(1) << OPTION_##name)
#define TAKEN_BY_ALL (TAKES(MAX_MEMORY) | TAKES(OUTPUT) | TAKES(HELP))
#define TAKES_WINDOW (TAKES(FROM) | TAKES(TO) | TAKES(PID) | TAKES(COMMAND))
#define TAKES_SYMBOLS (TAKES(SYMBOLS) | TAKES(DEBUG_DIR) | TAKES(SYSROOT))
#define TAKES_PROFILE                                                                              \
	(TAKES_WINDOW | TAKES_SYMBOLS | TAKES(SPACE) | TAKES(SUPPRESSIONS) |                       \
	 TAKES(NO_BUILTIN_SUPPRESSIONS) | TAKES(WRAPPER))
#define TAKES_FILTER (TAKES(TID) | TAKES(FOCUS) | TAKES(IGNORE))

enum grouping { GROUP_BY_FINDING, GROUP_BY_SITE };
enum failure { FAIL_ON_LOST, FAIL_ON_GROWING };

/* An option without a value has no member: ask option_given. */
struct options {
	uint64_t given;
	text_list files;

	const char *output;
	uint64_t max_memory;
	uint64_t from;
	uint64_t to; /* UINT64_MAX unless given */
	id_list pids;
	const char *command;
	uint64_t top; /* 0 unless given */
	unsigned format; /* for export_format_name */
	unsigned table; /* enum csv_table */
	unsigned of; /* enum cost */
	unsigned space; /* enum space */
	uint64_t older_than;
	uint64_t watch; /* the least time between two reports */
	text_list suppressions;
	unsigned group_by; /* enum grouping */
	text_list wrappers;
	uint64_t fail_over;
	unsigned fail_on; /* a bit for each enum failure */
	const char *baseline;
	const char *written_suppressions;
	unsigned events; /* a bit for each listed_kind */
	id_list tids;
	text_list focus;
	text_list ignore;
	uint64_t address;
	double speed;
	uint64_t step;
	unsigned symbols; /* enum symbol_detail */
	text_list debug_folders;
	const char *sysroot;
};

/* Sets the defaults, as if no option were given. */
void options_init(struct options *options);
void options_deinit(struct options *options);

/* Reads what follows the command's name, up to a NULL. */
MUST_CHECK struct error *options_parse(struct options *options, const char *command, uint64_t taken,
				       char *const *arguments);

void options_print_help(uint64_t taken);

/* The values of --format and --table, and NULL past the last. */
const char *export_format_name(unsigned index);
const char *csv_table_name(unsigned index);

/* Without its dashes. */
const char *option_name(enum option_id id);

static inline bool option_given(const struct options *options, enum option_id id)
{
	return options->given >> id & 1;
}
