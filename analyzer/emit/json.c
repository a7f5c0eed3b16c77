#include "analyzer/emit/json.h"

#include <inttypes.h>
#include <math.h>

#include "common/safe_text.h"

static void put_string(FILE *file, const char *text)
{
	putc_unlocked('"', file);
	const char *unwritten = text;
	while (*text) {
		if (*text > '"' && *text < 0x7f && *text != '<' && *text != '\\') {
			text++;
			continue;
		}
		const char *start = text;
		uint32_t character = utf8_next(&text);
		bool quoted = character == '"' || character == '\\';
		if (!quoted && character != '<' && character_is_safe(character))
			continue;
		fwrite_unlocked(unwritten, 1, start - unwritten, file);
		unwritten = text;
		if (quoted)
			fprintf(file, "\\%c", (char)character);
		else
			fprintf(file, "\\u%04x", character == UTF8_INVALID ? 0xfffd : character);
	}
	fwrite_unlocked(unwritten, 1, text - unwritten, file);
	putc_unlocked('"', file);
}

static void begin_value(struct json *json, const char *key)
{
	if (json->has_members)
		putc_unlocked(',', json->file);
	if (json->depth <= json->expanded_depth)
		fprintf(json->file, "\n%*s", 2 * json->depth, "");
	else if (json->has_members)
		putc_unlocked(' ', json->file);
	json->has_members = true;
	if (key) {
		put_string(json->file, key);
		fputs_unlocked(": ", json->file);
	}
}

static void begin_container(struct json *json, const char *key, char bracket)
{
	begin_value(json, key);
	putc_unlocked(bracket, json->file);
	json->depth++;
	json->has_members = false;
}

static void end_container(struct json *json, char bracket)
{
	if (json->has_members && json->depth <= json->expanded_depth)
		fprintf(json->file, "\n%*s", 2 * (json->depth - 1), "");
	putc_unlocked(bracket, json->file);
	json->depth--;
	json->has_members = true;
	if (!json->depth)
		putc_unlocked('\n', json->file);
}

struct json json_begin_line(FILE *file)
{
	putc_unlocked('{', file);
	return (struct json){ .file = file, .depth = 1 };
}

struct json json_begin_document(FILE *file)
{
	putc_unlocked('{', file);
	return (struct json){ .file = file, .expanded_depth = 2, .depth = 1 };
}

void json_begin_object(struct json *json, const char *key)
{
	begin_container(json, key, '{');
}

void json_end_object(struct json *json)
{
	end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
	begin_container(json, key, '[');
}

void json_end_array(struct json *json)
{
	end_container(json, ']');
}

void json_null(struct json *json, const char *key)
{
	begin_value(json, key);
	fputs_unlocked("null", json->file);
}

void json_bool(struct json *json, const char *key, bool value)
{
	begin_value(json, key);
	fputs_unlocked(value ? "true" : "false", json->file);
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	fprintf(json->file, "%" PRIu64, value);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
	begin_value(json, key);
	fprintf(json->file, "%" PRId64, value);
}

void json_double(struct json *json, const char *key, double value)
{
	begin_value(json, key);
	if (isfinite(value))
		fprintf(json->file, "%.15g", value);
	else
		fputs_unlocked("null", json->file);
}

void json_address(struct json *json, const char *key, uint64_t address)
{
	begin_value(json, key);
	fprintf(json->file, "\"0x%" PRIx64 "\"", address);
}

void json_string(struct json *json, const char *key, const char *text)
{
	begin_value(json, key);
	put_string(json->file, text);
}

void json_string_or_null(struct json *json, const char *key, const char *text)
{
	if (text && *text)
		json_string(json, key, text);
	else
		json_null(json, key);
}

void json_unsigned_if_known(struct json *json, const char *key, bool known, uint64_t value)
{
	if (known)
		json_unsigned(json, key, value);
	else
		json_null(json, key);
}

void json_unsigned_or_null(struct json *json, const char *key, uint64_t value)
{
	json_unsigned_if_known(json, key, value != 0, value);
}

void json_signed_if_known(struct json *json, const char *key, bool known, int64_t value)
{
	if (known)
		json_signed(json, key, value);
	else
		json_null(json, key);
}
