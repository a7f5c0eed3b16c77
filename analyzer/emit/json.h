/*
 * Writes JSON as a stream, so that no report has to fit in memory twice.
 *
 * Every value takes a key, which is NULL inside an array. Strings come out as valid UTF-8 without
 * control codes or '<', so they are also safe on a terminal and in a script element.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json {
	FILE *file;
	int expanded_depth; /* containers down to this depth have a line for each member */
	int depth;
	bool has_members;
};

/* These begin the top-level object. A report has a line for each key and each row of its lists. */
struct json json_begin_document(FILE *file);
struct json json_begin_line(FILE *file);

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_unsigned_if_known(struct json *json, const char *key, bool known, uint64_t value);
void json_signed(struct json *json, const char *key, int64_t value);
void json_signed_if_known(struct json *json, const char *key, bool known, int64_t value);
void json_double(struct json *json, const char *key, double value); /* null unless finite */
void json_address(struct json *json, const char *key, uint64_t address);
void json_string(struct json *json, const char *key, const char *text);

/* For what may be unknown: null in place of NULL or "", and of 0. */
void json_string_or_null(struct json *json, const char *key, const char *text);
void json_unsigned_or_null(struct json *json, const char *key, uint64_t value);
