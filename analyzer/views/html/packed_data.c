#include "analyzer/views/html/packed_data.h"

#include <string.h>

/* Higher levels take several times as long, for a few percent. */
enum { LEVEL = 3 };

struct error *packed_data_begin(struct packed_data *data, FILE *file)
{
	data->file = file;
	data->stream.next_out = data->deflated;
	data->stream.avail_out = sizeof(data->deflated);
	return deflateInit(&data->stream, LEVEL) == Z_OK ? NULL : error_no_memory();
}

void packed_data_deinit(struct packed_data *data)
{
	deflateEnd(&data->stream);
	buffer_deinit(&data->column);
}

/* Only the last call has a part of a group, whose padding a browser does without. */
static void write_deflated(struct packed_data *data)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	uint32_t bits = 0;
	int count = 0;
	for (const uint8_t *at = data->deflated; at < data->stream.next_out; at++) {
		bits = bits << 8 | *at;
		for (count += 8; count >= 6; count -= 6)
			putc_unlocked(digits[bits >> (count - 6) & 63], data->file);
	}
	if (count)
		putc(digits[bits << (6 - count) & 63], data->file);
	data->stream.next_out = data->deflated;
	data->stream.avail_out = sizeof(data->deflated);
}

static void put(struct packed_data *data, const void *bytes, uint32_t size)
{
	data->stream.next_in = (uint8_t *)bytes;
	for (data->stream.avail_in = size; data->stream.avail_in;) {
		deflate(&data->stream, Z_NO_FLUSH);
		if (!data->stream.avail_out)
			write_deflated(data);
	}
}

struct error *packed_data_add(struct packed_data *data, const char *name, struct buffer *part)
{
	TRY(buffer_check(part));
	if (part->size > UINT32_MAX)
		return error_create("the trace has too much for one page: give --from and --to");
	put(data, name, strlen(name) + 1);
	put(data, &(uint32_t){ htole32(part->size) }, sizeof(uint32_t));
	put(data, part->bytes, part->size);
	part->size = 0;
	return NULL;
}

void packed_data_end(struct packed_data *data)
{
	while (deflate(&data->stream, Z_FINISH) == Z_OK)
		write_deflated(data);
	write_deflated(data);
}
