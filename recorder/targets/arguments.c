#include "recorder/targets/arguments.h"

#include <string.h>

#include "common/shell_word.h"

void quote_arguments(const char *arguments, size_t size, struct buffer *text)
{
	for (const char *word = arguments; word < arguments + size; word += strlen(word) + 1) {
		if (word != arguments)
			buffer_put_byte(text, ' ');
		/* A lone argument with spaces is a rewritten title, and reads best unquoted. */
		if (strlen(word) + 1 < size)
			shell_word_put(text, word);
		else
			buffer_printf(text, "%s", word);
	}
}
