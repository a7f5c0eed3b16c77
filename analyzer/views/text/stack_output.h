/* A stack as reports show it: innermost frame first. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/emit/output.h"
#include "analyzer/symbols/symbols.h"

/* A line for each frame, after `indent` spaces. A long run of the same frame is counted instead. */
void stack_write_text(const struct output *output, const struct symbols *symbols, uint32_t call,
		      int indent);

/* The keys "stack", "stack_cut" and "stack_guessed". */
void stack_write_json(struct json *json, const struct symbols *symbols, uint32_t call);
