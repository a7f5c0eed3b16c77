#include "recorder/targets/arguments.h"

#include <stdbool.h>
#include <string.h>

void quote_arguments(const char *arguments, size_t size, struct buffer *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789%+,-./:=@_";

	for (const char *word = arguments; word < arguments + size; word += strlen(word) + 1) {
		/* A lone argument with spaces is a rewritten title, and reads best unquoted. */
		bool quoted = (!word[0] || word[strspn(word, plain)]) && strlen(word) + 1 < size;
		buffer_printf(text, "%s%s", word == arguments ? "" : " ", quoted ? "'" : "");
		for (const char *at = word; *at; at++) {
			if (quoted && *at == '\'')
				buffer_put(text, "'\\'", 3);
			buffer_put_byte(text, *at);
		}
		buffer_printf(text, "%s", quoted ? "'" : "");
	}
}
