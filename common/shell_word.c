#include "common/shell_word.h"

#include <string.h>

void shell_word_put(struct buffer *text, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789%+,-./:=@_";

	const char *quote = !word[0] || word[strspn(word, plain)] ? "'" : "";
	buffer_printf(text, "%s", quote);
	for (const char *at = word; *at; at++) {
		if (*at == '\'')
			buffer_put(text, "'\\'", 3);
		buffer_put_byte(text, *at);
	}
	buffer_printf(text, "%s", quote);
}
