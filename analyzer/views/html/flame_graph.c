#include "analyzer/views/html/flame_graph.h"

#include <string.h>

#include "analyzer/emit/json.h"
#include "analyzer/models/comparison.h"
#include "analyzer/symbols/library_names.h"

enum { FUNCTION_SHADES = 6, KERNEL_SHADES = 3, CHANGE_SHADES = 4 };

static int compare_siblings(const void *left_id, const void *right_id, void *tree)
{
	uint32_t left = *(const uint32_t *)left_id;
	uint32_t right = *(const uint32_t *)right_id;
	return COMPARE(name_tree_node(tree, left)->parent, name_tree_node(tree, right)->parent)
		       ?: strcmp(name_tree_name(tree, left), name_tree_name(tree, right))
		       ?: COMPARE(left, right);
}

struct error *flame_graph_init(struct flame_graph *graph, const struct name_tree *tree)
{
	*graph = (struct flame_graph){ .tree = tree };
	uint32_t count = tree->nodes.count;
	uint32_t *sorted AUTO_FREE = NULL;
	struct {
		uint32_t descendants;
		uint32_t depth;
		uint32_t last_used; /* by itself, or by the children placed so far */
	} *nodes AUTO_FREE = NULL;
	TRY_ALLOCATE(sorted, count);
	TRY_ALLOCATE(nodes, count);
	TRY(VECTOR_EXTEND(&graph->frames, count));
	for (uint32_t node = count; node-- > 1;) {
		sorted[node] = node;
		nodes[name_tree_node(tree, node)->parent].descendants +=
			nodes[node].descendants + 1;
	}
	qsort_r(sorted + 1, count - 1, sizeof(*sorted), compare_siblings, (void *)tree);

	/* A parent's id is below its children's, so it has its place before they need it. */
	for (uint32_t index = 1; index < count; index++) {
		uint32_t node = sorted[index];
		uint32_t parent = name_tree_node(tree, node)->parent;
		uint32_t place = nodes[parent].last_used + 1;
		nodes[parent].last_used = place + nodes[node].descendants;
		nodes[node].last_used = place;
		nodes[node].depth = nodes[parent].depth + 1;
		graph->frames.items[place] = (struct flame_frame){ node, nodes[node].depth };
	}
	return NULL;
}

void flame_graph_deinit(struct flame_graph *graph)
{
	vector_deinit(&graph->frames);
}

struct error *flame_add_up(const struct flame_graph *graph, const struct flame_measure *measure,
			   struct flame_total **totals)
{
	TRY_ALLOCATE(*totals, graph->frames.count);
	for (uint32_t node = graph->frames.count; node-- > 1;) {
		struct flame_total *total = *totals + node;
		struct flame_total *parent = *totals + name_tree_node(graph->tree, node)->parent;
		uint64_t value = measure->costs->items[node].value;
		uint64_t before = measure->before ? measure->before->items[node].value : 0;
		parent->width += total->width += MAX(value, before);
		parent->value += total->value += value;
		parent->before += total->before += before;
	}
	return NULL;
}

char flame_name_colour(const char *name, enum name_kind kind)
{
	if (kind == NAME_COMMAND || kind == NAME_MARK)
		return 'z';
	/* The colour is a hash of the name, so a function looks the same in every graph. */
	uint32_t hash = 0;
	for (; *name; name++)
		hash = hash * 31 + (uint8_t)*name;
	return kind == NAME_KERNEL_FUNCTION ? 'k' + hash % KERNEL_SHADES
					    : 'a' + hash % FUNCTION_SHADES;
}

char flame_node_colour(const struct name_tree *tree, uint32_t node)
{
	return flame_name_colour(name_tree_name(tree, node),
				 node ? name_tree_node(tree, node)->kind : NAME_MARK);
}

uint64_t flame_largest_change(const struct flame_graph *graph, const struct flame_total *totals)
{
	uint64_t largest = 1;
	for (size_t node = 0; node < graph->frames.count; node++)
		largest = MAX(largest, change_size(totals[node].before, totals[node].value));
	return largest;
}

char flame_change_colour(const struct flame_total *total, uint64_t largest_change)
{
	/* These are also in web/flame_tree.js. */
	static const double steps[CHANGE_SHADES] = { 0.02, 0.1, 0.3, 0.7 };
	double share = (double)change_size(total->before, total->value) / (double)largest_change;
	int shade = 0;
	while (shade < CHANGE_SHADES && share >= steps[shade])
		shade++;
	return (total->value > total->before ? "zabcd" : "zefgh")[shade];
}

struct short_name flame_brief_name(const char *name)
{
	struct short_name storage;
	struct short_name brief;
	const char *abbreviated = abbreviate(name, &storage);
	struct name_path path = name_path_of(abbreviated);
	if (!strstr(name, "::") || strstr(abbreviated, ")::"))
		path = (struct name_path){ abbreviated, strlen(abbreviated) };
	snprintf(brief.text, sizeof(brief.text), "%.*s", (int)path.length, path.start);
	return brief;
}

const char *flame_unit(enum unit unit)
{
	return unit == UNIT_BYTES ? "bytes" : unit == UNIT_NANOSECONDS ? "nanoseconds" : "count";
}

const char *flame_palette(const struct flame_measure *measure)
{
	return measure->before				     ? "change"
	       : cost_rows[measure->profile->cost].is_memory ? "memory"
							     : "cpu";
}

/* Most frames have no cost of their own, so this is pairs of a distance and a value. */
static void write_costs(const struct flame_graph *graph, const path_costs *costs, struct json *json,
			const char *key)
{
	json_begin_array(json, key);
	for (size_t place = 0, last = 0; place < graph->frames.count; place++) {
		uint64_t value = costs->items[graph->frames.items[place].node].value;
		if (!value)
			continue;
		json_unsigned(json, NULL, place - last);
		json_unsigned(json, NULL, value);
		last = place;
	}
	json_end_array(json);
}

static void write_measure(const struct flame_graph *graph, const struct flame_measure *measure,
			  struct json *json)
{
	json_string(json, "palette", flame_palette(measure));
	json_string(json, "unit", flame_unit(measure->profile->unit));
	json_bool(json, "estimated", measure->profile->estimated);
	write_costs(graph, measure->costs, json, "values");
	if (measure->before)
		write_costs(graph, measure->before, json, "before");
	json_begin_array(json, "noise");
	for (size_t place = 0; measure->is_noise && place < graph->frames.count; place++) {
		if (measure->is_noise[graph->frames.items[place].node])
			json_unsigned(json, NULL, place);
	}
	json_end_array(json);
	json_begin_array(json, "uncertain");
	for (size_t place = 0; place < graph->frames.count; place++) {
		uint32_t node = graph->frames.items[place].node;
		if (measure->costs->items[node].uncertain ||
		    (measure->before && measure->before->items[node].uncertain))
			json_unsigned(json, NULL, place);
	}
	json_end_array(json);
}

struct error *flame_write_data(const struct flame_graph *graph, const struct flame_measure *measure,
			       FILE *file)
{
	const struct name_tree *tree = graph->tree;
	char *colours AUTO_FREE = NULL;
	TRY_ALLOCATE(colours, graph->frames.count + 1);
	VECTOR_FOR_EACH(frame, &graph->frames)
		colours[frame - graph->frames.items] = flame_node_colour(tree, frame->node);

	struct json json = json_begin_line(file);
	json_begin_array(&json, "names");
	VECTOR_FOR_EACH(name, &tree->names.strings)
		json_string(&json, NULL, *name);
	json_end_array(&json);
	json_begin_array(&json, "briefs");
	VECTOR_FOR_EACH(name, &tree->names.strings) {
		struct short_name brief = flame_brief_name(*name);
		json_string(&json, NULL, strcmp(brief.text, *name) == 0 ? "" : brief.text);
	}
	json_end_array(&json);
	json_begin_array(&json, "frames");
	VECTOR_FOR_EACH(frame, &graph->frames) {
		json_unsigned(&json, NULL, frame->depth);
		json_unsigned(&json, NULL, name_tree_node(tree, frame->node)->name);
	}
	json_end_array(&json);
	json_string(&json, "colours", colours);
	write_measure(graph, measure, &json);
	json_end_object(&json);
	return NULL;
}
