#include "analyzer/symbols/abbreviate.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LONGEST_WHOLE_NAME = 80 };

static bool follows(const char *name, const char *at, const char *word)
{
	size_t length = strlen(word);
	return (size_t)(at - name) >= length && memcmp(at - length, word, length) == 0;
}

/* The '<' of operator<, of operator<< and of Rust's <Type as Trait> opens no arguments. */
static bool opens_arguments(const char *name, const char *at)
{
	return *at == '<' && at > name && !follows(name, at, "operator") &&
	       (isalnum((unsigned char)at[-1]) || at[-1] == '_' || follows(name, at, "::"));
}

/* Returns the matching '>', or the last character of a name that was cut before that. */
static const char *end_of_arguments(const char *at)
{
	for (int depth = 0; at[1]; at++) {
		depth += (*at == '<') - (*at == '>' && at[-1] != '-');
		if (!depth)
			break;
	}
	return at;
}

const char *abbreviate(const char *name, struct short_name *storage)
{
	size_t length = strlen(name);
	if (length <= LONGEST_WHOLE_NAME)
		return name;
	char *written = storage->text;
	for (const char *at = name; *at; at++) {
		/* The cut falls between the characters of UTF-8, where that is what it is. */
		size_t room = storage->text + sizeof(storage->text) - written;
		if (room < sizeof("<...>...") + ((*at & 0xc0) == 0x80 ? 0 : 3)) {
			written = stpcpy(written, "...");
			break;
		}
		const char *end = opens_arguments(name, at) ? end_of_arguments(at) : at;
		if (end != at && *end != '>' && length < sizeof(storage->text))
			return name;
		written = end == at ? mempcpy(written, at, 1) : stpcpy(written, "<...>");
		at = end;
	}
	*written = 0;
	return storage->text;
}
