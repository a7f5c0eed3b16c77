#include "common/safe_text.h"

#include <stdio.h>

static bool is_character(uint32_t number)
{
	bool surrogate = number >= 0xd800 && number <= 0xdfff;
	return number < UTF8_INVALID && !surrogate;
}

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
	if (character < least[following] || !is_character(character))
		return UTF8_INVALID;
	*text += following;
	return character;
}

/* iconv would do, but a static program cannot load its modules on another release of glibc. */
bool utf8_put(char **text, uint32_t character)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	if (!is_character(character))
		return false;
	int following = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
	*(*text)++ = (char)(leads[following] | character >> 6 * following);
	while (following--)
		*(*text)++ = (char)(0x80 | (character >> 6 * following & 0x3f));
	return true;
}

bool character_is_safe(uint32_t character)
{
	bool control = character < 0x20 || (character >= 0x7f && character < 0xa0);
	bool changes_layout = (character >= 0x2028 && character <= 0x202e) ||
			      (character >= 0x2066 && character <= 0x2069);
	return !control && !changes_layout && character != UTF8_INVALID;
}

size_t text_escape(const char **text, char *safe, size_t size)
{
	size_t length = 0;
	while (**text) {
		const char *next = *text;
		bool is_safe = character_is_safe(utf8_next(&next));
		if (length + (next - *text) * (is_safe ? 1 : ESCAPE_LENGTH) >= size)
			break;
		for (; *text < next; ++*text) {
			if (is_safe)
				safe[length++] = **text;
			else
				length += snprintf(safe + length, size - length, "\\x%02x",
						   (uint8_t) * *text);
		}
	}
	safe[length] = '\0';
	return length;
}
