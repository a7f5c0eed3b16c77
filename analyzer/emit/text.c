#include "analyzer/emit/text.h"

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

void text_vprint(FILE *file, const char *format, va_list arguments)
{
	char line[512];
	va_list copy;
	va_copy(copy, arguments);
	int length = vsnprintf(line, sizeof(line), format, copy);
	va_end(copy);

	/* Without memory for a long line, its start will have to do. */
	char *whole;
	if (length >= (int)sizeof(line) && vasprintf(&whole, format, arguments) >= 0) {
		text_put(file, whole);
		free(whole);
	} else if (length > 0) {
		text_put(file, line);
	}
}

void text_print(FILE *file, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	text_vprint(file, format, arguments);
	va_end(arguments);
}

void text_line(FILE *file, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	text_vprint(file, format, arguments);
	va_end(arguments);
	putc('\n', file);
}
