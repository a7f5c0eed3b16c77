#include "tests/unit/support/json_syntax.h"

#include <stdbool.h>
#include <string.h>

#include "common/macros.h"
#include "common/starts_with.h"

/* Each function gives NULL for NULL, so a failure needs no check on its way out. */

static const char *skip_blanks(const char *at)
{
	return at ? at + strspn(at, " \t\r\n") : NULL;
}

static const char *skip_character(const char *at, char wanted)
{
	return at && *at == wanted ? at + 1 : NULL;
}

static const char *skip_digits(const char *at)
{
	size_t count = at ? strspn(at, "0123456789") : 0;
	return count ? at + count : NULL;
}

static const char *skip_number(const char *at)
{
	at = skip_character(at, '-') ?: at;
	at = skip_character(at, '0') ?: skip_digits(at);
	if (skip_character(at, '.'))
		at = skip_digits(at + 1);
	if (skip_character(at, 'e') || skip_character(at, 'E'))
		at = skip_digits(at + 1 + (at[1] == '+' || at[1] == '-'));
	return at;
}

static const char *skip_escape(const char *at)
{
	if (*at == 'u')
		return strspn(at + 1, "0123456789abcdefABCDEF") >= 4 ? at + 5 : NULL;
	return *at && strchr("\"\\/bfnrt", *at) ? at + 1 : NULL;
}

static const char *skip_string(const char *at)
{
	at = skip_character(at, '"');
	while (at && *at != '"' && (unsigned char)*at >= ' ')
		at = *at == '\\' ? skip_escape(at + 1) : at + 1;
	return skip_character(at, '"');
}

/* `at` follows the bracket or brace that opens the array or object. */
static const char *skip_members(const char *at, char closing)
{
	at = skip_blanks(at);
	for (bool more = *at != closing; more;) {
		if (closing == '}')
			at = skip_character(skip_blanks(skip_string(skip_blanks(at))), ':');
		at = skip_json_value(at);
		more = skip_character(at, ',');
		at = more ? at + 1 : at;
	}
	return skip_character(at, closing);
}

const char *skip_json_value(const char *text)
{
	static const char *const words[] = { "true", "false", "null" };

	const char *at = skip_blanks(text);
	if (!at)
		return NULL;
	if (*at == '{' || *at == '[')
		return skip_blanks(skip_members(at + 1, *at == '{' ? '}' : ']'));
	for (size_t index = 0; index < ARRAY_LENGTH(words); index++) {
		if (starts_with(at, words[index]))
			return skip_blanks(at + strlen(words[index]));
	}
	return skip_blanks(*at == '"' ? skip_string(at) : skip_number(at));
}
