#include "analyzer/views/text/stack_output.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/emit/text.h"
#include "analyzer/symbols/abbreviate.h"

/* A longer name shifts the location on its own line, and does not widen the column. */
enum { NAME_COLUMN_MAX_WIDTH = 48 };

enum { LEAST_REPEATS_FOLDED = 3 };

static void write_place(const struct output *output, const struct symbols *symbols,
			const struct place *place)
{
	const struct function *function = symbols_function(symbols, place->function);
	const char *file = place_file_name(symbols, place);
	const char *mark = place->inlined ? " (inlined)" : "";
	if (place->line)
		output_print(output, STYLE_FAINT, "%s:%" PRIu32 "%s", file, place->line, mark);
	else
		output_print(output, STYLE_FAINT, "%s+0x%" PRIx64 "%s", function->module_name,
			     place->address, mark);
}

static bool is_same_frame(const struct call *one, const struct call *other)
{
	return one->place == other->place && one->guessed == other->guessed;
}

void stack_write_text(const struct output *output, const struct symbols *symbols, uint32_t call,
		      int indent)
{
	size_t width = 0;
	CALL_FOR_EACH(node, symbols, call) {
		size_t needed =
			call_is_bare(symbols, node)
				? 0
				: text_width(ABBREVIATED(call_function(symbols, node)->name));
		width = MAX(width, needed <= NAME_COLUMN_MAX_WIDTH ? needed : 0);
	}
	CALL_FOR_EACH(node, symbols, call) {
		fprintf(output->file, "%*s", indent, "");
		if (!call_is_bare(symbols, node)) {
			text_put_padded(output->file,
					ABBREVIATED(call_function(symbols, node)->name), width);
			fputs("   ", output->file);
		}
		write_place(output, symbols, symbols_place(symbols, node->place));
		fputs(node->guessed ? " (guessed)\n" : "\n", output->file);

		uint32_t repeats = 0;
		const struct call *outermost = node;
		for (; is_same_frame(symbols_call(symbols, outermost->parent), node); repeats++)
			outermost = symbols_call(symbols, outermost->parent);
		if (repeats >= LEAST_REPEATS_FOLDED) {
			fprintf(output->file, "%*s... the same frame %" PRIu32 " more times\n",
				indent, "", repeats);
			node = outermost;
		}
	}
	if (symbols_call(symbols, call)->cut)
		text_line(output->file, "%*s%s", indent, "", CUT_STACK_NAME);
	else if (call == CALL_EMPTY)
		text_line(output->file, "%*s%s", indent, "", EMPTY_STACK_NAME);
}

void stack_write_json(struct json *json, const struct symbols *symbols, uint32_t call)
{
	json_bool(json, "stack_cut", symbols_call(symbols, call)->cut);
	json_bool(json, "stack_guessed", symbols_call(symbols, call)->has_guess);
	json_begin_array(json, "stack");
	CALL_FOR_EACH(node, symbols, call) {
		const struct place *place = symbols_place(symbols, node->place);
		const struct function *function = symbols_function(symbols, place->function);
		json_begin_object(json, NULL);
		json_string(json, "function", function->name);
		json_string_or_null(json, "module", function->module_path);
		json_string_or_null(json, "file", symbols_string(symbols, place->file));
		json_unsigned_or_null(json, "line", place->line);
		if (function_is_python(symbols, function))
			json_string(json, "language", "python");
		json_bool(json, "inlined", place->inlined);
		if (node->guessed)
			json_bool(json, "guessed", true);
		json_address(json, "address",
			     catalog_frame(symbols->catalog, place->frame)->address);
		json_end_object(json);
	}
	json_end_array(json);
}
