#include "analyzer/views/text/holder_words.h"

#include <string.h>

#include "analyzer/views/text/finding_words.h"

/* A longer path keeps its root, the holder below that, and its last two. */
enum { LONGEST_PATH = 5 };

void holder_put_size(const struct holder *holder, struct buffer *text)
{
	buffer_printf(text, "%s%s", holder->has_mixed_sizes ? "about " : "",
		      format_size(holder->least_size).text);
	if (strcmp(format_size(holder->least_size).text, format_size(holder->most_size).text) != 0)
		buffer_printf(text, " to %s", format_size(holder->most_size).text);
}

static void put_name(const struct symbols *symbols, const struct holder *holder, bool is_short,
		     struct buffer *text)
{
	const struct holder_title *title = &holder->title;
	if (holder_is_unnamed(holder)) {
		buffer_printf(text, "%s of ", holder->own.blocks == 1 ? "a block" : "blocks");
		holder_put_size(holder, text);
		return;
	}
	const char *name = symbols_string(symbols, title->root ?: title->type);
	buffer_printf(text, "%s%s", is_short ? ABBREVIATED(name) : name,
		      title->type && title->function ? " from " : "");
	if (title->function)
		buffer_printf(text, "%s",
			      is_short ? frame_words_of(symbols, holder->call).name.text
				       : symbols_string(symbols, title->function));
}

void holder_put_name(const struct symbols *symbols, const struct holder *holder,
		     struct buffer *text)
{
	put_name(symbols, holder, true, text);
}

void holder_put_path(const struct symbols *symbols, const struct holder_tree *tree, uint32_t id,
		     struct buffer *text)
{
	struct holder_path path = holder_path_to(tree, id);
	for (uint32_t index = 0; index < path.length; index++) {
		if (index == 2 && path.length > LONGEST_PATH) {
			buffer_printf(text, " -> ...");
			index = path.length - 2;
		}
		buffer_printf(text, "%s", index ? " -> " : "");
		holder_put_name(symbols, holder_at(tree, path.ids[index]), text);
	}
}

struct error *holder_write_json_name(struct json *json, const char *key,
				     const struct symbols *symbols, const struct holder *holder)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	put_name(symbols, holder, false, &text);
	TRY(buffer_check(&text));
	json_string(json, key, (const char *)text.bytes);
	return NULL;
}

struct error *holder_write_json_path(struct json *json, const char *key,
				     const struct symbols *symbols, const struct holder_tree *tree,
				     uint32_t id)
{
	json_begin_array(json, key);
	struct holder_path path = holder_path_to(tree, id);
	for (uint32_t index = 0; index < path.length; index++)
		TRY(holder_write_json_name(json, NULL, symbols, holder_at(tree, path.ids[index])));
	json_end_array(json);
	return NULL;
}

void classes_write_json(struct json *json, const char *key, const uint64_t *bytes)
{
	if (!bytes) {
		json_null(json, key);
		return;
	}
	json_begin_object(json, key);
	for (int index = CLASS_LOST; index < CLASS_COUNT; index++)
		json_unsigned(json, block_class_name(index), bytes[index]);
	json_unsigned(json, block_class_name(CLASS_UNSCANNED), bytes[CLASS_UNSCANNED]);
	json_end_object(json);
}

void class_sums_write_json(struct json *json, const char *key, const struct block_sum *by_class)
{
	uint64_t bytes[CLASS_COUNT];
	for (int index = 0; by_class && index < CLASS_COUNT; index++)
		bytes[index] = by_class[index].bytes;
	classes_write_json(json, key, by_class ? bytes : NULL);
}
