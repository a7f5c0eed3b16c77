#include "format/header.h"

#include <stddef.h>

#include "format/columns.h"

#define NUMBER(member)                                                                             \
	{                                                                                          \
		offsetof(struct trace_header, member), false                                       \
	}
#define TEXT(member)                                                                               \
	{                                                                                          \
		offsetof(struct trace_header, member), true                                        \
	}

/* A field's position here is the number of its column in the file, so only ever append. */
static const struct {
	size_t offset;
	bool text;
} fields[] = {
	NUMBER(recording_id),
	NUMBER(wall_clock_start),
	NUMBER(monotonic_start),
	NUMBER(time_resolution),
	NUMBER(sources),
	NUMBER(sample_interval),
	NUMBER(cpu_frequency),
	NUMBER(page_size),
	NUMBER(cpu_count),
	NUMBER(redacted),
	TEXT(recorder),
	TEXT(host),
	TEXT(kernel),
	TEXT(architecture),
	TEXT(command),
	TEXT(heap_method),
	TEXT(cpu_event),
	TEXT(counters),
	TEXT(unavailable_counters),
	TEXT(counted_functions),
	NUMBER(cpu_period),
	NUMBER(shortest_exact_wait),
	NUMBER(has_python_objects),
	TEXT(labels),
};

static void add_if_new(struct labels *labels, struct label label)
{
	for (unsigned index = 0; index < labels->count; index++) {
		if (labels->items[index].key == label.key)
			return;
	}
	labels->items[labels->count++] = label;
}

struct error *trace_header_labels(const struct trace_header *header, struct catalog *catalog,
				  struct labels *labels)
{
	labels->count = 0;
	const char *at = catalog_string(catalog, header->labels);
	while (*at && labels->count < LABELS_MAX) {
		size_t length = strcspn(at, "\n");
		size_t key_length = strcspn(at, "=\n");
		if (key_length && key_length < length) {
			struct label label;
			TRY(string_table_add(&catalog->strings, at, key_length, &label.key));
			TRY(string_table_add(&catalog->strings, at + key_length + 1,
					     length - key_length - 1, &label.value));
			add_if_new(labels, label);
		}
		at += length + (at[length] == '\n');
	}
	return NULL;
}

bool trace_headers_are_equal(const struct trace_header *left, const struct trace_header *right)
{
	for (unsigned number = 0; number < ARRAY_LENGTH(fields); number++) {
		size_t offset = fields[number].offset;
		if (memcmp((const char *)left + offset, (const char *)right + offset,
			   fields[number].text ? sizeof(uint32_t) : sizeof(uint64_t)) != 0)
			return false;
	}
	return true;
}

void trace_header_encode(const struct trace_header *header, const struct catalog *catalog,
			 struct buffer *payload)
{
	struct buffer column CLEANUP(buffer_deinit) = { 0 };
	for (unsigned number = 0; number < ARRAY_LENGTH(fields); number++) {
		const void *member = (const char *)header + fields[number].offset;
		if (fields[number].text) {
			const char *text = catalog_string(catalog, *(const uint32_t *)member);
			buffer_put(&column, text, strlen(text));
		} else if (*(const uint64_t *)member) {
			buffer_put_varint(&column, *(const uint64_t *)member);
		}
		column_move(payload, number, &column);
	}
}

struct error *trace_header_decode(struct cursor payload, struct catalog *catalog,
				  struct trace_header *header)
{
	struct cursor columns[ARRAY_LENGTH(fields)];
	TRY(columns_split(payload, columns, ARRAY_LENGTH(columns)));

	*header = (struct trace_header){ 0 };
	for (unsigned number = 0; number < ARRAY_LENGTH(fields); number++) {
		struct cursor *column = &columns[number];
		void *member = (char *)header + fields[number].offset;
		size_t size = cursor_left(column);
		if (!size)
			continue;
		if (!fields[number].text)
			*(uint64_t *)member = cursor_varint(column);
		else if (size <= STRING_MAX_LENGTH)
			TRY(string_table_add(&catalog->strings, (const char *)column->at, size,
					     member));
		if (column->failed || size > STRING_MAX_LENGTH)
			return error_create("column %u of the header is malformed", number);
	}
	return header->time_resolution ? NULL : error_create("the header has no time resolution");
}
