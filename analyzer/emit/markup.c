#include "analyzer/emit/markup.h"

#include <string.h>

#include "analyzer/emit/text.h"

static void put_character(FILE *file, const char **text)
{
	const char *start = *text;
	uint32_t character = utf8_next(text);
	if (character == '<' || character == '>' || character == '&' || character == '"') {
		fprintf(file, "&#%d;", *start);
	} else if (character == 0xfffe || character == 0xffff) {
		/* XML has no way to write these two. */
		fputs("&#xfffd;", file);
	} else {
		bool safe = character_is_safe(character);
		for (; start < *text; start++) {
			if (safe)
				putc(*start, file);
			else
				fprintf(file, "\\x%02x", (uint8_t)*start);
		}
	}
}

void markup_put(FILE *file, const char *text)
{
	while (*text)
		put_character(file, &text);
}

void markup_put_shortened(FILE *file, const char *text, size_t characters)
{
	if (text_width(text) <= characters) {
		markup_put(file, text);
		return;
	}
	for (size_t written = 1; written < characters && *text; written++)
		put_character(file, &text);
	fputs("&#x2026;", file);
}

void markup_fill(FILE *file, const char *markup, const char *const *texts)
{
	for (const char *slot; (slot = strstr(markup, "{}")); markup = slot + 2) {
		fwrite(markup, 1, slot - markup, file);
		markup_put(file, *texts++);
	}
	fputs(markup, file);
}
