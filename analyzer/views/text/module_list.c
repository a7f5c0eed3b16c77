#include "analyzer/views/text/module_list.h"

#include "analyzer/emit/text.h"
#include "common/units.h"

static const struct {
	const char *key;
	const char *phrase; /* the file's path follows */
} sources[] = {
	[SYMBOLS_RECORDED] = { "recorded", "only the names in the trace" },
	[SYMBOLS_TABLE] = { "symbol_table", "names from the symbol table of " },
	[SYMBOLS_MINI_DEBUG_INFO] = { "mini_debug_info", "names from the MiniDebugInfo of " },
	[SYMBOLS_GO_TABLE] = { "go_table", "lines from the Go table of " },
	[SYMBOLS_DWARF] = { "dwarf", "lines from " },
	[SYMBOLS_BAKED] = { "baked", "lines in the trace, taken from " },
};

const char *module_row_source(const struct module_row *row)
{
	return sources[row->symbols.source].phrase;
}

void module_list_write_text(const struct catalog *catalog, const module_list *list, size_t count,
			    FILE *file)
{
	for (size_t index = 0; index < count; index++) {
		const struct module_row *row = &list->items[index];
		const struct module *module = catalog_module(catalog, row->module);
		text_line(file, "  %s (%s, %s%s)",
			  module->path ? catalog_string(catalog, module->path)
				       : module_short_name(catalog, module),
			  format_counted(row->frames, "frame").text,
			  module->build_id ? "build id " : "no build id",
			  catalog_string(catalog, module->build_id));
		if (!row->frames)
			continue;
		text_line(file, "      %s%s", module_row_source(row),
			  catalog_string(catalog, row->symbols.path));
		if (row->symbols.problem)
			text_line(file, "      %s", catalog_string(catalog, row->symbols.problem));
		if (row->symbols.advice)
			text_line(file, "      for lines, %s",
				  catalog_string(catalog, row->symbols.advice));
	}
}

void module_list_write_json(const struct catalog *catalog, const module_list *list, size_t count,
			    struct json *json)
{
	json_begin_array(json, "modules");
	for (size_t index = 0; index < count; index++) {
		const struct module_row *row = &list->items[index];
		const struct module *module = catalog_module(catalog, row->module);
		json_begin_object(json, NULL);
		json_string(json, "name", module_short_name(catalog, module));
		json_string_or_null(json, "path", catalog_string(catalog, module->path));
		json_string_or_null(json, "build_id", catalog_string(catalog, module->build_id));
		json_unsigned(json, "frames", row->frames);
		json_string(json, "symbols", sources[row->symbols.source].key);
		json_string_or_null(json, "symbols_file",
				    catalog_string(catalog, row->symbols.path));
		json_string_or_null(json, "problem", catalog_string(catalog, row->symbols.problem));
		json_string_or_null(json, "advice", catalog_string(catalog, row->symbols.advice));
		json_end_object(json);
	}
	json_end_array(json);
}
