/* Files, lines and inlined calls for many addresses of one module, a unit at a time. */
#pragma once

#include "analyzer/symbols/dwarf/dwarf_query.h"
#include "analyzer/symbols/locate/search.h"

/* What is unknown is NULL or 0. */
struct source_place {
	const char *function;
	const char *file;
	uint64_t line;
};

struct dwarf_listener {
	/* The places of one query, innermost first. They are valid during the call. */
	struct error *(*found)(void *context, uint32_t tag, const struct source_place *places,
			       size_t count);
	/* Something cost a part of the answers. The lookup goes on. */
	void (*trouble)(void *context, const char *message);
	/* A unit is finished. */
	struct error *(*progress)(void *context);
	void *context;
};

/* Reads `files->dwarf`. The queries need an address and a tag, and are reordered. */
MUST_CHECK struct error *dwarf_lookup(const struct search *search, const struct module_files *files,
				      struct query *queries, size_t count,
				      const struct dwarf_listener *listener);
