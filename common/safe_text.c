#include "common/safe_text.h"

#include <stdio.h>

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
