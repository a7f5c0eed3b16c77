#include "analyzer/emit/text.h"

#include "common/string_printf.h"

void text_put(FILE *file, const char *text)
{
	char piece[256];
	while (*text)
		fwrite(piece, 1, text_escape(&text, piece, sizeof(piece)), file);
}

size_t text_width(const char *text)
{
	size_t width = 0;
	while (*text) {
		const char *start = text;
		width += character_is_safe(utf8_next(&text))
				 ? 1
				 : ESCAPE_LENGTH * (size_t)(text - start);
	}
	return width;
}

void text_put_padded(FILE *file, const char *text, size_t width)
{
	text_put(file, text);
	for (size_t written = text_width(text); written < width; written++)
		putc(' ', file);
}

void text_put_and_free(FILE *file, char *text)
{
	text_put(file, text ?: "[out of memory]");
	free(text);
}

void text_print(FILE *file, const char *format, ...)
{
	text_put_and_free(file, FORMATTED(format));
}

void text_line(FILE *file, const char *format, ...)
{
	text_put_and_free(file, FORMATTED(format));
	putc('\n', file);
}
