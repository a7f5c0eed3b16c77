#include "analyzer/playback/warnings.h"

#include <string.h>

#include "analyzer/emit/text.h"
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

void warnings_announce(const struct warnings *warnings, enum warning_level least)
{
	VECTOR_FOR_EACH(warning, &warnings->list) {
		if (warning->level >= least)
			text_line(stderr, "reel: %s", warning->text);
	}
}

void warnings_write_text(const struct warnings *warnings, const struct output *output)
{
	VECTOR_FOR_EACH(warning, &warnings->list) {
		bool loud = warning->level == WARNING_LOUD;
		output_style(output, loud ? STYLE_YELLOW : STYLE_FAINT);
		text_print(output->file, "%s: %s", loud ? "warning" : "note", warning->text);
		output_style(output, STYLE_PLAIN);
		putc('\n', output->file);
	}
	if (!output_shares_stderr(output))
		warnings_announce(warnings, WARNING_LOUD);
}

void warnings_write_json(const struct warnings *warnings, struct json *json)
{
	warnings_announce(warnings, WARNING_LOUD);
	json_begin_array(json, "warnings");
	VECTOR_FOR_EACH(warning, &warnings->list)
		json_string(json, NULL, warning->text);
	json_end_array(json);
}
