/* Numbers in text. The C library's functions need a locale, and a target may have no library. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Reads lower-case digits and the character that must end them. */
static inline bool read_hexadecimal(const char **text, char end, uint64_t *value)
{
	const char *at = *text;
	for (*value = 0; (*at >= '0' && *at <= '9') || (*at >= 'a' && *at <= 'f'); at++)
		*value = *value << 4 | (*at <= '9' ? *at - '0' : *at - 'a' + 10);
	*text = at + 1;
	return *at == end;
}

/* Passes over whatever comes before the number. */
static inline int64_t read_decimal(const char **text)
{
	*text += strcspn(*text, "-0123456789");
	bool negative = **text == '-';
	int64_t value = 0;
	for (*text += negative; **text >= '0' && **text <= '9'; ++*text)
		value = value * 10 + (**text - '0');
	return negative ? -value : value;
}

/* These write backwards, and return where the text now starts. */
static inline char *put_before(char *end, const char *text)
{
	for (size_t length = strlen(text); length--;)
		*--end = text[length];
	return end;
}

static inline char *put_number_before(char *end, uint64_t number, unsigned base)
{
	do
		*--end = "0123456789abcdef"[number % base];
	while (number /= base);
	return end;
}
