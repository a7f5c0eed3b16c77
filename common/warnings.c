#include "common/warnings.h"

#include <string.h>

#include "common/string_printf.h"

void warnings_deinit(struct warnings *warnings)
{
	VECTOR_FOR_EACH(warning, &warnings->list)
		free(warning->text);
	vector_deinit(&warnings->list);
}

struct error *warnings_add(struct warnings *warnings, enum warning_level level, const char *format,
			   ...)
{
	va_list arguments;
	va_start(arguments, format);
	char *text AUTO_FREE = string_vprintf(format, arguments);
	va_end(arguments);
	if (!text)
		return error_no_memory();

	VECTOR_FOR_EACH(warning, &warnings->list) {
		if (strcmp(warning->text, text) == 0)
			return NULL;
	}
	TRY(VECTOR_PUSH(&warnings->list, (struct warning){ TAKE(text), level }));
	return NULL;
}

struct error *warnings_merge(struct warnings *warnings, const char *prefix,
			     const struct warnings *others)
{
	VECTOR_FOR_EACH(warning, &others->list)
		TRY(warnings_add(warnings, warning->level, "%s%s", prefix, warning->text));
	return NULL;
}
