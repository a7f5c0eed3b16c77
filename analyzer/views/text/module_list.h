/* A trace's modules, each with where its symbols come from or how to get them. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/playback/playback.h"

struct module_row {
	uint32_t module;
	uint64_t frames; /* distinct addresses */
	uint64_t nameless; /* those that neither the recorder nor a lookup so far has named */
	struct module_symbols symbols;
};

/* Those with the most frames first. */
typedef VECTOR(struct module_row) module_list;

/* An unused module is one without frames. */
MUST_CHECK struct error *module_list_gather(const struct playback *playback, bool lists_unused,
					    module_list *list);

/* Words such as "lines from ", which the path of the symbols' file completes. */
const char *module_row_source(const struct module_row *row);

/* The first `count` rows. */
void module_list_write_text(const struct catalog *catalog, const module_list *list, size_t count,
			    FILE *file);
void module_list_write_json(const struct catalog *catalog, const module_list *list, size_t count,
			    struct json *json);
