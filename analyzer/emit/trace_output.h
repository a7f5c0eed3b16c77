/* Where a new trace goes: the file of -o, or standard output for "-o -". */
#pragma once

#include "analyzer/emit/output.h"
#include "format/writer.h"

/* Refuses early a missing -o, or a terminal. */
MUST_CHECK struct error *trace_output_check(const char *path, const char *command);

/* A trace is private, so the output must come from output_init_private. */
struct trace_sink trace_output_sink(struct output *output);
