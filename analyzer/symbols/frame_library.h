/*
 * The lines and names for the frames of many traces, so that each build's debug files are read
 * once. Add every trace's catalog, resolve, and then give the library to each trace's lookup.
 */
#pragma once

#include "analyzer/symbols/debuginfo.h"

MUST_CHECK struct error *frame_library_create(const struct debuginfo_options *options,
					      struct frame_library **library);
void frame_library_destroy(struct frame_library *library);
DEFINE_AUTO(struct frame_library, frame_library_destroy)

MUST_CHECK struct error *frame_library_add(struct frame_library *library,
					   const struct catalog *catalog,
					   const struct trace_header *header);

/* What is wrong with debug files goes to the options' warnings. */
MUST_CHECK struct error *frame_library_resolve(struct frame_library *library);

/* Sets the locations of these frames, which are of one module. Any thread may call it. */
MUST_CHECK struct error *frame_library_answer(struct frame_library *library,
					      struct catalog *catalog, const uint32_t *frames,
					      size_t count);
