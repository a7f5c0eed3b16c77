/* When a recording began and how a process ended, as reports write them. */
#pragma once

#include "analyzer/emit/json.h"
#include "common/units.h"
#include "format/header.h"

/* When the recording began, as in ISO 8601. Empty if that is unknown. */
struct unit_text format_start(const struct trace_header *header);

/* "status 0", "signal 9" or "status unknown". */
struct unit_text format_exit(bool known, uint32_t status);

/* The keys "status" and "signal", of which at most one is not null. */
void exit_write_json(struct json *json, bool known, uint32_t status);
