/* The words and the JSON for holders and classes that several reports share. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/models/holder_tree.h"

/* "make_shared<Session> from new_session", "server" or "blocks of 40 B". */
void holder_put_name(const struct symbols *symbols, const struct holder *holder,
		     struct buffer *text);

/* "40 B", "about 1.2 KiB" or "24 B to 1.2 KiB". */
void holder_put_size(const struct holder *holder, struct buffer *text);

/* "g_sessions -> register_session -> new_session", without the middle if it is long. */
void holder_put_path(const struct symbols *symbols, const struct holder_tree *tree, uint32_t id,
		     struct buffer *text);

/* In JSON, names are written in full. */
MUST_CHECK struct error *holder_write_json_name(struct json *json, const char *key,
						const struct symbols *symbols,
						const struct holder *holder);
MUST_CHECK struct error *holder_write_json_path(struct json *json, const char *key,
						const struct symbols *symbols,
						const struct holder_tree *tree, uint32_t id);

/* Writes the bytes of each class, or null for NULL. */
void classes_write_json(struct json *json, const char *key, const uint64_t *bytes);
void class_sums_write_json(struct json *json, const char *key, const struct block_sum *by_class);
