#include "common/option_values.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "common/buffer.h"
#include "common/lists.h"
#include "common/spelling.h"
#include "common/starts_with.h"
#include "common/units.h"

struct error *read_text(const struct option_row *row UNUSED, const char *text, void *member)
{
	*(const char **)member = text;
	return NULL;
}

struct error *read_file_name(const struct option_row *row, const char *text, void *member)
{
	if (starts_with(text, "--"))
		return error_create("'%s' looks like an option: name a file, or write ./%s", text,
				    text);
	return *text ? read_text(row, text, member) : error_create("the file name is empty");
}

struct error *read_another_text(const struct option_row *row UNUSED, const char *text, void *member)
{
	text_list *list = member;
	return VECTOR_PUSH(list, text);
}

struct error *read_folder(const struct option_row *row, const char *text, void *member)
{
	int folder AUTO_CLOSE = open(text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return folder < 0 ? error_from_errno(errno, "%s", text) : read_text(row, text, member);
}

struct error *read_another_path(const struct option_row *row, const char *text, void *member)
{
	return access(text, R_OK) != 0 ? error_from_errno(errno, "%s", text)
				       : read_another_text(row, text, member);
}

static struct error *read_within_bounds(const struct option_row *row, const char *text,
					uint64_t *value,
					struct error *(*parse)(const char *text, uint64_t *value))
{
	uint64_t least = 0;
	uint64_t most = UINT64_MAX;
	TRY(parse(text, value));
	TRY(row->least ? parse(row->least, &least) : NULL);
	TRY(row->most ? parse(row->most, &most) : NULL);
	if (*value >= least && *value <= most)
		return NULL;
	return row->most ? error_create("'%s' is not between %s and %s", text, row->least ?: "0",
					row->most)
			 : error_create("'%s' is less than %s", text, row->least);
}

struct error *read_duration(const struct option_row *row, const char *text, void *member)
{
	return read_within_bounds(row, text, member, parse_duration);
}

struct error *read_size(const struct option_row *row, const char *text, void *member)
{
	return read_within_bounds(row, text, member, parse_size);
}

struct error *read_positive(const struct option_row *row UNUSED, const char *text, void *member)
{
	return parse_count(text, 1, UINT32_MAX, member);
}

struct error *read_address(const struct option_row *row UNUSED, const char *text, void *member)
{
	char *end;
	errno = 0;
	*(uint64_t *)member = strtoull(text, &end, 16);
	if (!isxdigit((unsigned char)*text) || *end || errno)
		return error_create("'%s' is not an address: write it like 0x7f3a5c001230", text);
	return NULL;
}

struct error *read_factor(const struct option_row *row UNUSED, const char *text, void *member)
{
	char *end;
	double factor = strtod(text, &end);
	if (!isfinite(factor) || factor <= 0 || (*end && strcasecmp(end, "x") != 0))
		return error_create("'%s' is not a factor above 0: write it like 1, 10 or 0.5",
				    text);
	*(double *)member = factor;
	return NULL;
}

struct error *read_choice(const struct option_row *row, const char *text, void *member)
{
	struct spelling spelling = { .typed = text };
	struct buffer all CLEANUP(buffer_deinit) = { 0 };
	for (unsigned index = 0; row->choice(index); index++) {
		if (strcasecmp(row->choice(index), text) == 0) {
			*(unsigned *)member = index;
			return NULL;
		}
		spelling_offer(&spelling, row->choice(index));
		buffer_printf(&all, "%s%s", index ? ", " : "", row->choice(index));
	}
	if (spelling.best)
		buffer_printf(&all, "; did you mean '%s'?", spelling.best);
	TRY(buffer_check(&all));
	return error_create("'%s' is not one of %s", text, (const char *)all.bytes);
}

struct error *read_each(const struct option_row *row, const char *text, void *member,
			option_reader *read_item)
{
	char *copy AUTO_FREE = strdup(text);
	TRY_MEMORY(copy);
	char *rest;
	char *item = strtok_r(copy, LIST_SEPARATORS, &rest) ?: copy;
	for (; item; item = strtok_r(NULL, LIST_SEPARATORS, &rest))
		TRY(read_item(row, item, member));
	return NULL;
}

static struct error *add_choice(const struct option_row *row, const char *text, void *member)
{
	unsigned index = 0;
	TRY(read_choice(row, text, &index));
	*(unsigned *)member |= 1U << index;
	return NULL;
}

struct error *read_choices(const struct option_row *row, const char *text, void *member)
{
	return read_each(row, text, member, add_choice);
}

static struct error *add_id(const struct option_row *row UNUSED, const char *text, void *member)
{
	id_list *ids = member;
	uint64_t id;
	TRY(parse_count(text, 0, UINT32_MAX, &id));
	return VECTOR_PUSH(ids, (uint32_t)id);
}

struct error *read_ids(const struct option_row *row, const char *text, void *member)
{
	return read_each(row, text, member, add_id);
}
