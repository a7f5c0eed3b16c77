/*
 * Files, lines, inlined frames and missing names for a catalog's frames, from the debug files that
 * this machine can find.
 *
 * Those files are read in a worker process for each module. Whatever is wrong with one costs that
 * module's detail and a warning, and is never an error.
 */
#pragma once

#include "common/lists.h"
#include "common/warnings.h"
#include "format/header.h"

enum symbol_detail {
	DETAIL_RECORDED, /* no file is looked at */
	DETAIL_NAMES, /* names for frames that have none; no DWARF is read */
	DETAIL_LINES,
};

/* NULL past the last. */
const char *symbol_detail_name(unsigned detail);

struct debuginfo_options {
	enum symbol_detail detail;
	const char *const *folders; /* searched first; they must outlive the lookup */
	size_t folder_count;
	const char *sysroot; /* a copy of the recorded machine's file system, or NULL */
	struct warnings *warnings;
	struct frame_library *library; /* if not NULL, it is asked in place of the files */
};

enum symbol_source {
	SYMBOLS_RECORDED, /* nothing but the names that the recorder found */
	SYMBOLS_TABLE,
	SYMBOLS_MINI_DEBUG_INFO,
	SYMBOLS_GO_TABLE,
	SYMBOLS_DWARF,
	SYMBOLS_BAKED, /* lines are in the trace */
};

/* Texts are strings of the catalog, and 0 where there is nothing to say. */
struct module_symbols {
	enum symbol_source source;
	uint32_t path; /* of the file that they come from */
	uint32_t problem; /* why a file that exists could not be used */
	uint32_t advice; /* how to get lines */
};

struct debuginfo;

/* No file is opened until frames or modules are asked about. */
MUST_CHECK struct error *debuginfo_create(struct catalog *catalog,
					  const struct trace_header *header,
					  const struct debuginfo_options *options,
					  struct debuginfo **debuginfo);
void debuginfo_destroy(struct debuginfo *debuginfo);
DEFINE_AUTO(struct debuginfo, debuginfo_destroy)

/*
 * Sets `location` for those of the frames that lack the detail, and `debug_source` for their
 * modules.
 *
 * Opening a module's files costs more than a frame does. So a caller that comes back for more, as
 * one that streams does, gets all of the catalog's frames looked up from then on.
 */
MUST_CHECK struct error *debuginfo_resolve(struct debuginfo *debuginfo, const uint32_t *frames,
					   size_t count);

/* Does the same for every frame of the catalog. */
MUST_CHECK struct error *debuginfo_resolve_all(struct debuginfo *debuginfo);

/* For a catalog of several traces: looks these frames up as for the one with that header. */
MUST_CHECK struct error *debuginfo_resolve_from(struct debuginfo *debuginfo,
						const struct trace_header *origin,
						const id_list *frames);

/* Whether a file could add something to the frame. */
bool frame_lacks_detail(const struct catalog *catalog, uint32_t frame, enum symbol_detail detail);

/* Finds a module's files without reading their DWARF. */
MUST_CHECK struct error *debuginfo_describe(struct debuginfo *debuginfo, uint32_t module,
					    bool use_servers, struct module_symbols *symbols);
