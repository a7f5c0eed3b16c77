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

/* Returns the matching '>', or NULL. */
static const char *end_of_arguments(const char *at)
{
	for (int depth = 0; *at; at++) {
		depth += (*at == '<') - (*at == '>' && at[-1] != '-');
		if (!depth)
			return at;
	}
	return NULL;
}

const char *abbreviate(const char *name, struct short_name *storage)
{
	if (strlen(name) <= LONGEST_WHOLE_NAME)
		return name;
	char *written = storage->text;
	for (const char *at = name; *at; at++) {
		if (written + sizeof("<...>") > storage->text + sizeof(storage->text))
			return name;
		const char *end = opens_arguments(name, at) ? end_of_arguments(at) : at;
		if (!end)
			return name;
		written = end == at ? mempcpy(written, at, 1) : stpcpy(written, "<...>");
		at = end;
	}
	*written = 0;
	return storage->text;
}
