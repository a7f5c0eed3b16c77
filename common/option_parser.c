#include "common/option_parser.h"

#include <assert.h>
#include <ctype.h>
#include <getopt.h>
#include <string.h>

#include "common/spelling.h"

/* getopt_long returns a letter as it is, and a name as this plus the index of its row. */
enum { FIRST_NAME_CODE = 256 };

/* What getopt_long makes of a word. */
struct match {
	const struct option_row *row; /* or NULL */
	bool by_letter;
	bool lacks_value;
	bool has_unwanted_value;
	const char *value;
	int word_count;
};

bool is_option(const char *word)
{
	return word && word[0] == '-' && word[1] && strcmp(word, "--") != 0;
}

static bool is_refused(const struct option_table *table, const struct option_row *row)
{
	return table->refused >> (row - table->rows) & 1;
}

static const struct option_row *find_row(const struct option_table *table, const char *name)
{
	for (const struct option_row *row = table->rows; row < table->rows + table->count; row++) {
		if (row->name && strcmp(row->name, name) == 0)
			return row;
	}
	return NULL;
}

static_assert(no_argument == 0 && required_argument == 1 && optional_argument == 2,
	      "a kind is also the number of colons after a letter");

static int argument_kind(const struct option_row *row)
{
	if (!row->value_name)
		return no_argument;
	return row->value_name[0] == '[' ? optional_argument : required_argument;
}

/* Each word gets a call of its own, so that no state is left in getopt's globals. */
static struct match match_word(const struct option_table *table, char *word, char *next,
			       bool one_dash_is_name)
{
	struct option names[OPTION_MAX_ROWS + 1] = { 0 };
	char letters[sizeof("+:") + 3 * OPTION_MAX_ROWS] = "+:";
	for (size_t index = 0, count = 0; index < table->count; index++) {
		const struct option_row *row = &table->rows[index];
		if (row->name)
			names[count++] = (struct option){ row->name, argument_kind(row), NULL,
							  FIRST_NAME_CODE + index };
		if (row->letter)
			sprintf(strchr(letters, '\0'), "%c%.*s", row->letter, argument_kind(row),
				"::");
	}

	char *words[] = { "", word, next, NULL };
	optind = 0;
	int result = (one_dash_is_name ? getopt_long_only : getopt_long)(next ? 3 : 2, words,
									 letters, names, NULL);
	int code = result == ':' || result == '?' ? optopt : result;
	struct match match = { .by_letter = code < FIRST_NAME_CODE,
			       .lacks_value = result == ':',
			       .has_unwanted_value = result == '?',
			       .value = optarg,
			       .word_count = optind - 1 };
	for (size_t index = 0; code && index < table->count; index++) {
		if (code == table->rows[index].letter || code == FIRST_NAME_CODE + (int)index)
			match.row = &table->rows[index];
	}
	if (match.by_letter && word[2] == '=') {
		match.value = word + 3;
		match.has_unwanted_value = match.row && !match.row->value_name;
	}
	return match;
}

/* A name with another first letter is another word rather than a slip, as "wall" is to "all". */
static struct spelling find_similar(const struct option_table *table, const char *name)
{
	struct spelling spelling = { .typed = name };
	for (const struct option_row *row = table->rows; row < table->rows + table->count; row++) {
		if (row->name && row->name[0] == tolower((unsigned char)*name) &&
		    !row->is_drastic && !is_refused(table, row))
			spelling_offer(&spelling, row->name);
	}
	return spelling;
}

/* Tells "-object", a slip for --objects, from "-ofile" and "-ooutput", which are -o and a value. */
static bool is_mistyped_name(const struct option_table *table, const char *name)
{
	struct option_table whole = *table;
	whole.refused = 0;
	struct spelling as_name = find_similar(&whole, name);
	struct spelling as_value = find_similar(&whole, name + 1);
	return strlen(name) > 2 && as_name.best &&
	       (!as_value.best || as_name.distance <= as_value.distance);
}

/* getopt_long also matches abbreviations, joined letters and a mistyped name with one dash. */
static bool is_meant(const struct option_table *table, const struct match *match, const char *name)
{
	if (!match->by_letter)
		return strcmp(match->row->name, name) == 0;
	return !name[1] || (match->row->value_name && !is_mistyped_name(table, name));
}

static struct error *refuse_unknown(const struct option_table *table, const char *word,
				    const char *name)
{
	const char *similar = find_similar(table, name).best;
	if (similar)
		return error_create("unknown option '%s': did you mean --%s?", word, similar);
	return error_create("unknown option '%s': see '%s --help'", word, table->program);
}

static struct error *apply(const struct option_table *table, const struct match *match,
			   const char *name, void *values)
{
	const struct option_row *row = match->row;
	const char *dashes = match->by_letter ? "-" : "--";
	int length = match->by_letter ? 1 : (int)strlen(name);
	if (is_refused(table, row))
		return error_create("'%s' has no use for --%s: see '%s --help'", table->program,
				    row->name, table->program);
	if (match->has_unwanted_value)
		return error_create("%s%.*s takes no value", dashes, length, name);
	if (match->lacks_value)
		return error_create("%s%.*s needs a value: --%s %s", dashes, length, name,
				    row->name, row->value_name);
	struct error *error =
		row->read ? row->read(row, match->value, (char *)values + row->member) : NULL;
	return error ? error_wrap(error, "%s%.*s", dashes, length, name) : NULL;
}

struct error *option_parse(const struct option_table *table, char *const **words, void *values,
			   uint64_t *given)
{
	char *word = (*words)[0];
	char *next = (*words)[1];
	char *start = word + strspn(word, "-");
	char *name AUTO_FREE = strndup(start, strcspn(start, "="));
	TRY_MEMORY(name);
	if (table->runs_command && next && strcmp(next, "--") == 0)
		next = NULL;

	bool is_name = table->any_dashes && find_row(table, name);
	struct match match = match_word(table, is_name ? start - 1 : word, next, is_name);
	if (!match.row || !is_meant(table, &match, name))
		return refuse_unknown(table, word, name);
	*words += match.word_count;
	*given |= UINT64_C(1) << (match.row - table->rows);
	return apply(table, &match, name, values);
}

/* help2man takes two spaces for the start of a description. */
enum { HELP_COLUMN = 31, LEAST_GAP = 2, LINE_WIDTH = 94 };

static void print_choices(const struct option_row *row)
{
	int width = LINE_WIDTH;
	for (unsigned index = 0; row->choice(index); index++) {
		const char *choice = row->choice(index);
		if (width + strlen(choice) >= LINE_WIDTH)
			width = printf("\n%*s", HELP_COLUMN, "");
		width += printf("%s%s%s", index ? " " : "(", choice,
				row->choice(index + 1) ? "," : ")");
	}
}

void option_print_help(const struct option_table *table)
{
	for (const struct option_row *row = table->rows; row < table->rows + table->count; row++) {
		if (is_refused(table, row))
			continue;
		if (!row->name) {
			printf("\n%s:\n", row->help);
			continue;
		}
		int width = row->letter ? printf("  -%c, ", row->letter) : printf("  ");
		width += printf("--%s%s%s", row->name,
				argument_kind(row) == required_argument ? " " : "",
				row->value_name ?: "");
		printf("%*s%s", MAX(HELP_COLUMN - width, LEAST_GAP), "", row->help);
		if (row->choice)
			print_choices(row);
		putchar('\n');
	}
}
