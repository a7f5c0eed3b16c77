/* One event as a line of text or a JSON object. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/playback/playback.h"

extern const char *const counter_phase_names[COUNTER_PHASE_COUNT];

/* The line without its end. */
void event_write_text(const struct playback *playback, const struct event *event, FILE *file);

/* The object's keys, without its braces. */
void event_write_json(const struct playback *playback, const struct event *event,
		      struct json *json);

/* The key "sources", with the names of these bits. */
void sources_write_json(struct json *json, uint64_t sources);
