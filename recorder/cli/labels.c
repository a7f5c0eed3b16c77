#include "recorder/cli/labels.h"

#include <assert.h>
#include <string.h>

#include "common/option_values.h"
#include "common/safe_text.h"
#include "format/header.h"

enum { LABEL_MAX_LENGTH = 1000 };
static_assert(LABELS_MAX * (LABEL_MAX_LENGTH + 1) <= STRING_MAX_LENGTH, "the list is one text");

static bool is_plain_text(const char *text)
{
	while (*text) {
		uint32_t character = utf8_next(&text);
		if (!character_is_safe(character))
			return false;
	}
	return true;
}

struct error *read_label(const struct option_row *row, const char *text, void *member)
{
	const VECTOR(const char *) *labels = member;
	int key_length = (int)strcspn(text, "=");
	if (strlen(text) > LABEL_MAX_LENGTH)
		return error_create("a label has %zu bytes; the limit is %d", strlen(text),
				    LABEL_MAX_LENGTH);
	if (!is_plain_text(text))
		return error_create("a label must be UTF-8 without control characters");
	if (!text[key_length] || !key_length)
		return error_create("'%s' has no %s: write it like region=eu-west", text,
				    text[key_length] ? "key" : "'='");
	VECTOR_FOR_EACH(earlier, labels) {
		if (strncmp(*earlier, text, key_length + 1) == 0)
			return error_create("the key '%.*s' is given twice", key_length, text);
	}
	if (labels->count == LABELS_MAX)
		return error_create("a trace holds at most %d labels", LABELS_MAX);
	return read_another_text(row, text, member);
}
