/* A name tree in the order in which flame graphs draw it, and as data for web/flame_file.js. */
#pragma once

#include "analyzer/models/name_tree.h"
#include "analyzer/symbols/abbreviate.h"

struct flame_frame {
	uint32_t node;
	uint32_t depth; /* 0 for the root */
};

/* Each frame comes right before those that it calls, which are in the order of their names. */
struct flame_graph {
	const struct name_tree *tree;
	VECTOR(struct flame_frame) frames;
};

MUST_CHECK struct error *flame_graph_init(struct flame_graph *graph, const struct name_tree *tree);
void flame_graph_deinit(struct flame_graph *graph);

/* What gives the frames their widths. The costs must be as long as the tree. */
struct flame_measure {
	const struct profile *profile;
	const path_costs *costs;
	const path_costs *before; /* for a differential graph */
	const bool *is_noise; /* likewise; by node */
};

/*
 * A frame's cost with its callees. In a comparison, a stack is as wide as the larger of its two
 * costs, so that one which has gone still shows.
 */
struct flame_total {
	uint64_t width;
	uint64_t value;
	uint64_t before;
};

/* *totals is by node, and the caller's to free. */
MUST_CHECK struct error *flame_add_up(const struct flame_graph *graph,
				      const struct flame_measure *measure,
				      struct flame_total **totals);

/* These give the letter of a class in web/flame.css. */
char flame_name_colour(const char *name, enum name_kind kind);
char flame_node_colour(const struct name_tree *tree, uint32_t node);

/* The shade shows how the change compares with the graph's largest, however wide the frame is. */
char flame_change_colour(const struct flame_total *total, uint64_t largest_change);
uint64_t flame_largest_change(const struct flame_graph *graph, const struct flame_total *totals);

/* A name without its template arguments, its result and its parameters, for a narrow frame. */
struct short_name flame_brief_name(const char *name);

/* As web/words.js names it. */
const char *flame_unit(enum unit unit);

/* The class in web/flame.css that gives the letters their colours. */
const char *flame_palette(const struct flame_measure *measure);

/* One line of JSON. */
MUST_CHECK struct error *flame_write_data(const struct flame_graph *graph,
					  const struct flame_measure *measure, FILE *file);
