/* A trace's modules, each with where its symbols come from or how to get them. */
#pragma once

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
