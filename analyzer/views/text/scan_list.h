/* The scans and refusals that `reel info` lists. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/playback/scans.h"

/* Both write the first `count` of them. */
void scan_list_write_text(const struct scans *scans, size_t count, FILE *file);
void scan_list_write_json(const struct scans *scans, size_t count, struct json *json);
