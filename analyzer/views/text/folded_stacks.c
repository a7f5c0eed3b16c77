#include "analyzer/views/text/folded_stacks.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/emit/text.h"
#include "analyzer/models/name_tree.h"
#include "analyzer/views/text/profile_output.h"

struct line {
	uint32_t node;
	struct path_cost cost;
};

struct folding {
	struct name_tree tree;
	path_costs costs;
	VECTOR(struct line) lines;
	id_list path;
	struct buffer text;
};

static void folding_deinit(struct folding *folding)
{
	name_tree_deinit(&folding->tree);
	vector_deinit(&folding->costs);
	vector_deinit(&folding->lines);
	vector_deinit(&folding->path);
	buffer_deinit(&folding->text);
}

static int compare_lines(const void *left_line, const void *right_line)
{
	const struct line *left = left_line;
	const struct line *right = right_line;
	return COMPARE(right->cost.value, left->cost.value) ?: COMPARE(left->node, right->node);
}

static struct error *fold(const struct profile *profile, uint64_t top, struct folding *folding)
{
	TRY(name_tree_init(&folding->tree));
	TRY(name_tree_add(&folding->tree, profile, &folding->costs));
	for (uint32_t node = 0; node < folding->costs.count; node++) {
		if (folding->costs.items[node].value)
			TRY(VECTOR_PUSH(&folding->lines,
					(struct line){ node, folding->costs.items[node] }));
	}
	VECTOR_SORT(&folding->lines, compare_lines);
	folding->lines.count = MIN(folding->lines.count, top ?: SIZE_MAX);
	return NULL;
}

/* Folded text cannot escape a ';', and its readers take a final number in a name for a value. */
static void put_name(struct buffer *text, const char *name)
{
	const char *space = strrchr(name, ' ');
	bool ends_in_number = space && !space[1 + strspn(space + 1, "0123456789.")];
	for (const char *at = name; *at; at++)
		buffer_put_byte(text, *at == ';' ? ':' : at == space && ends_in_number ? '_' : *at);
}

static struct error *write_line(struct folding *folding, const struct line *line, FILE *file)
{
	struct buffer *text = &folding->text;
	text->size = 0;
	TRY(name_tree_path(&folding->tree, line->node, &folding->path));
	VECTOR_FOR_EACH(node, &folding->path) {
		if (text->size)
			buffer_put_byte(text, ';');
		put_name(text, name_tree_name(&folding->tree, *node));
		if (name_tree_node(&folding->tree, *node)->kind == NAME_KERNEL_FUNCTION)
			buffer_put(text, "_[k]", strlen("_[k]"));
	}
	buffer_printf(text, " %" PRIu64, line->cost.value);
	TRY(buffer_check(text));
	text_put(file, (const char *)text->bytes);
	putc('\n', file);
	return NULL;
}

struct error *folded_write_text(const struct profile *profile, uint64_t top, FILE *file)
{
	struct folding folding CLEANUP(folding_deinit) = { 0 };
	TRY(fold(profile, top, &folding));
	warnings_announce(&profile->warnings, WARNING_REMARK);
	for (size_t index = 0; index < folding.lines.count && !ferror(file); index++)
		TRY(write_line(&folding, &folding.lines.items[index], file));
	return NULL;
}

struct error *folded_write_json(const struct profile *profile, uint64_t top, FILE *file)
{
	struct folding folding CLEANUP(folding_deinit) = { 0 };
	TRY(fold(profile, top, &folding));
	struct json json = profile_begin_json(profile, file);
	json_begin_array(&json, "stacks");
	VECTOR_FOR_EACH(line, &folding.lines) {
		json_begin_object(&json, NULL);
		json_unsigned(&json, "value", line->cost.value);
		json_unsigned(&json, "count", line->cost.count);
		json_bool(&json, "uncertain", line->cost.uncertain);
		json_begin_array(&json, "frames");
		TRY(name_tree_path(&folding.tree, line->node, &folding.path));
		VECTOR_FOR_EACH(node, &folding.path)
			json_string(&json, NULL, name_tree_name(&folding.tree, *node));
		json_end_array(&json);
		json_end_object(&json);
	}
	json_end_array(&json);
	json_end_object(&json);
	return NULL;
}
