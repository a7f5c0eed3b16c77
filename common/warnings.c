#include "common/warnings.h"

#include <string.h>

#include "common/string_printf.h"

void warnings_deinit(struct warnings *warnings)
{
	VECTOR_FOR_EACH(warning, &warnings->list)
		free(warning->text);
	vector_deinit(&warnings->list);
}

static bool warnings_have(const struct warnings *warnings, const char *text)
{
	VECTOR_FOR_EACH(warning, &warnings->list) {
		if (strcmp(warning->text, text) == 0)
			return true;
	}
	return false;
}

struct error *warnings_add(struct warnings *warnings, enum warning_level level, const char *format,
			   ...)
{
	char *text AUTO_FREE = FORMATTED(format);
	TRY_MEMORY(text);

	if (!warnings_have(warnings, text))
		TRY(VECTOR_PUSH(&warnings->list, (struct warning){ TAKE(text), .level = level }));
	return NULL;
}

struct error *warnings_merge(struct warnings *warnings, const char *prefix,
			     const struct warnings *others)
{
	VECTOR_FOR_EACH(warning, &others->list)
		TRY(warnings_add(warnings, warning->level, "%s%s", prefix, warning->text));
	return NULL;
}
