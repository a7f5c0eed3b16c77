/* Files, lines and inlined calls for many addresses of one module, a CU at a time. */
#pragma once

#include "analyzer/symbols/dwarf/query.h"
#include "analyzer/symbols/locate/search.h"

/* A member that is unknown is NULL or 0. */
struct source_place {
	const char *function;
	const char *file;
	uint64_t line;
};

struct dwarf_listener {
	/* Receives one query's places, innermost first. They are valid during the call. */
	struct error *(*found)(void *context, uint32_t tag, const struct source_place *places,
			       size_t count);
	/* Is told of a fault that costs some of the answers. The lookup goes on. */
	void (*trouble)(void *context, const char *message);
	/* Is called after each CU, so that its answers survive a crash in the next. */
	struct error *(*progress)(void *context);
	void *context;
};

/* Reads `files->dwarf`. The queries need an address and a tag, and are reordered. */
MUST_CHECK struct error *dwarf_lookup(const struct search *search, const struct module_files *files,
				      struct query *queries, size_t count,
				      const struct dwarf_listener *listener);
