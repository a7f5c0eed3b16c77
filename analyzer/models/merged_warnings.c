#include "analyzer/models/merged_warnings.h"

#include <ctype.h>

#include "common/starts_with.h"

/* Leaves out each number, and the unit or noun after it. */
static void put_shape(const char *text, struct buffer *shape)
{
	for (bool follows_number = false; *text;) {
		size_t length = strcspn(text, " ");
		bool is_number = isdigit((unsigned char)text[*text == '(']);
		if (!is_number && !follows_number)
			buffer_put(shape, text, length);
		follows_number = is_number;
		text += length + (text[length] == ' ');
	}
}

struct error *merged_warnings_add(struct merged_warnings *merged, const struct profile *part)
{
	const char *name = part->playback->name;
	VECTOR_FOR_EACH(warning, &part->warnings.list) {
		struct buffer shape CLEANUP(buffer_deinit) = { 0 };
		bool is_of_file = starts_with(warning->text, name);
		buffer_printf(&shape,
			      "%s:", is_of_file && warning->level == WARNING_LOUD ? name : "");
		put_shape(warning->text + (is_of_file ? strlen(name) : 0), &shape);
		TRY(buffer_check(&shape));
		uint32_t id;
		TRY(string_table_add(&merged->shapes, (const char *)shape.bytes, shape.size, &id));
		TRY(VECTOR_EXTEND(&merged->by_shape, (size_t)id + 1));
		struct alike_warnings *alike = &merged->by_shape.items[id];
		if (!alike->recordings) {
			*alike = (struct alike_warnings){
				{ strdup(warning->text), .level = warning->level }, .name = name
			};
			TRY_MEMORY(alike->first.text);
		}
		alike->recordings += alike->latest_name != name;
		alike->latest_name = name;
	}
	return NULL;
}

struct error *warnings_add_named(struct warnings *warnings, const char *name,
				 const struct warning *warning, size_t others)
{
	bool has_name = starts_with(warning->text, name);
	struct unit_text likewise = { "" };
	if (others)
		snprintf(likewise.text, sizeof(likewise.text), " (likewise in %.40s)",
			 format_counted(others, "other recording").text);
	return warnings_add(warnings, warning->level, "%s%s%s%s", has_name ? "" : name,
			    has_name ? "" : ": ", warning->text, likewise.text);
}

struct error *merged_warnings_finish(const struct merged_warnings *merged,
				     struct warnings *warnings)
{
	VECTOR_FOR_EACH(alike, &merged->by_shape)
		TRY(warnings_add_named(warnings, alike->name, &alike->first,
				       alike->recordings - 1));
	return NULL;
}

void merged_warnings_deinit(struct merged_warnings *merged)
{
	VECTOR_FOR_EACH(alike, &merged->by_shape)
		free(alike->first.text);
	vector_deinit(&merged->by_shape);
	string_table_deinit(&merged->shapes);
}
