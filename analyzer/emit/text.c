#include "analyzer/emit/text.h"

#include <stdarg.h>

uint32_t utf8_next(const char **text)
{
	static const uint32_t least[] = { 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)(*text)++;
	if (bytes[0] < 0x80)
		return bytes[0];
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
		return UTF8_INVALID;

	int following = 1 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
	uint32_t character = bytes[0] & (0x3f >> following);
	for (int index = 1; index <= following; index++) {
		if ((bytes[index] & 0xc0) != 0x80)
			return UTF8_INVALID;
		character = character << 6 | (bytes[index] & 0x3f);
	}
	bool surrogate = character >= 0xd800 && character <= 0xdfff;
	if (character < least[following] || character >= UTF8_INVALID || surrogate)
		return UTF8_INVALID;
	*text += following;
	return character;
}

bool character_is_safe(uint32_t character)
{
	bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
	bool changes_layout = (character >= 0x2028 && character <= 0x202e) ||
			      (character >= 0x2066 && character <= 0x2069);
	return !control && !changes_layout && character != UTF8_INVALID;
}

void text_put(FILE *file, const char *text)
{
	const char *unwritten = text;
	while (*text) {
		const char *start = text;
		if (character_is_safe(utf8_next(&text)))
			continue;
		fwrite(unwritten, 1, start - unwritten, file);
		for (; start < text; start++)
			fprintf(file, "\\x%02x", (uint8_t)*start);
		unwritten = text;
	}
	fwrite(unwritten, 1, text - unwritten, file);
}

size_t text_width(const char *text)
{
	size_t width = 0;
	while (*text) {
		const char *start = text;
		width += character_is_safe(utf8_next(&text)) ? 1 : 4 * (size_t)(text - start);
	}
	return width;
}

void text_put_padded(FILE *file, const char *text, size_t width)
{
	text_put(file, text);
	for (size_t written = text_width(text); written < width; written++)
		putc(' ', file);
}

static void print_arguments(FILE *file, const char *format, va_list arguments)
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
	print_arguments(file, format, arguments);
	va_end(arguments);
}

void text_line(FILE *file, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	print_arguments(file, format, arguments);
	va_end(arguments);
	putc('\n', file);
}
