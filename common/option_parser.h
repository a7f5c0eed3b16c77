/*
 * Reads the options of a command line, and lists them for --help, from one table.
 *
 * A value follows its option as in "--name VALUE", "--name=VALUE", "-x VALUE", "-xVALUE" or
 * "-x=VALUE". Unlike with plain getopt_long, names are never abbreviated and letters never joined,
 * so a slip cannot turn on something else, and a new option cannot change what a script means.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

struct option_row;

/* Stores `text` in `member`. The text is NULL if the option came without a value. */
typedef struct error *option_reader(const struct option_row *row, const char *text, void *member);

struct option_row {
	const char *name; /* without dashes; NULL makes the row a heading in the help */
	const char *help;
	/* NULL if there is no value. A value like "[=HZ]" is optional, and only follows a "=". */
	const char *value_name;
	option_reader *read; /* or NULL */
	size_t member; /* the offset, in the caller's struct, of what `read` is given */

	/* The reader may consult these. */
	const char *(*choice)(unsigned index); /* returns NULL past the last one */
	const char *least, *most; /* of a size or duration, as a user would type them */
	unsigned constant;

	char letter;
	bool is_drastic; /* It is never suggested, since it does harm when it was not meant. */
};

enum { OPTION_MAX_ROWS = 64 };

struct option_table {
	const char *program; /* as in "reel leaks" */
	const struct option_row *rows;
	size_t count; /* at most OPTION_MAX_ROWS */
	uint64_t refused; /* a bit for each row that only other commands take */
	bool any_dashes; /* "-name" and "---name" mean "--name". */
	bool runs_command; /* "--" starts a command, so it is never an option's value. */
};

/* False for NULL, "-", "--" and all that starts without a dash. */
bool is_option(const char *word);

/*
 * Reads the option at *words into `values`, and moves *words past it and its value. Adds the bit
 * of its row to *given. The words end with NULL.
 */
MUST_CHECK struct error *option_parse(const struct option_table *table, char *const **words,
				      void *values, uint64_t *given);

/* The man pages and the bash completion are made from this text, and rely on its layout. */
void option_print_help(const struct option_table *table);
