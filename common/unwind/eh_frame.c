#include "common/unwind/eh_frame.h"

/* The DW_EH_PE values: a format in the low bits, and what it counts from in the high ones. */
enum {
	POINTER_NATIVE = 0x00,
	POINTER_ULEB128 = 0x01,
	POINTER_UDATA2 = 0x02,
	POINTER_UDATA4 = 0x03,
	POINTER_UDATA8 = 0x04,
	POINTER_SLEB128 = 0x09,
	POINTER_SDATA2 = 0x0a,
	POINTER_SDATA4 = 0x0b,
	POINTER_SDATA8 = 0x0c,
	POINTER_FORMAT_MASK = 0x0f,
	POINTER_FROM_ITSELF = 0x10,
	POINTER_FROM_HEADER = 0x30,
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & POINTER_FORMAT_MASK) {
	case POINTER_ULEB128:
		return cursor_varint(cursor);
	case POINTER_SLEB128:
		return cursor_signed_varint(cursor);
	case POINTER_UDATA2:
		return cursor_unsigned(cursor, 2);
	case POINTER_SDATA2:
		return (int16_t)cursor_unsigned(cursor, 2);
	case POINTER_UDATA4:
		return cursor_unsigned(cursor, 4);
	case POINTER_SDATA4:
		return (int32_t)cursor_unsigned(cursor, 4);
	case POINTER_NATIVE:
	case POINTER_UDATA8:
	case POINTER_SDATA8:
		return cursor_unsigned(cursor, 8);
	default:
		cursor_fail(cursor);
		return 0;
	}
}

/* `address` is where the cursor stands. */
static uint64_t read_pointer(struct cursor *cursor, uint8_t encoding, uint64_t address)
{
	uint64_t value = read_number(cursor, encoding);
	uint8_t origin = encoding & ~POINTER_FORMAT_MASK;
	if (origin && origin != POINTER_FROM_ITSELF)
		cursor_fail(cursor);
	return origin ? address + value : value;
}

bool eh_frame_read_header(struct eh_frame *frames, struct cursor header, uint64_t header_address)
{
	uint8_t version = cursor_byte(&header);
	uint8_t pointer_encoding = cursor_byte(&header);
	uint8_t count_encoding = cursor_byte(&header);
	uint8_t row_encoding = cursor_byte(&header);
	frames->entries_address = read_pointer(&header, pointer_encoding, header_address + 4);
	uint64_t rows = read_number(&header, count_encoding);
	if (header.failed || version != 1 ||
	    row_encoding != (POINTER_FROM_HEADER | POINTER_SDATA4) ||
	    rows > cursor_left(&header) / sizeof(struct eh_frame_index_row))
		return false;
	frames->index = cursor_slice(&header, rows * sizeof(struct eh_frame_index_row));
	frames->index_base = header_address;
	return true;
}

/* What follows the length of the entry at this offset. */
static struct cursor entry_at(const struct eh_frame *frames, uint64_t offset)
{
	struct cursor cursor = frames->entries;
	cursor_slice(&cursor, offset);
	uint64_t length = cursor_unsigned(&cursor, 4);
	if (length == UINT32_MAX)
		length = cursor_unsigned(&cursor, 8);
	if (!length)
		cursor_fail(&cursor);
	return cursor_slice(&cursor, length);
}

struct augmentation {
	bool has_data;
	uint8_t pointer_encoding;
};

static bool read_common_entry(struct cursor entry, struct frame_description *description,
			      struct augmentation *augmentation)
{
	uint64_t id = cursor_unsigned(&entry, 4);
	uint8_t version = cursor_byte(&entry);
	const char *letters = cursor_string(&entry);
	if (id != 0 || (version != 1 && version != 3) || (letters[0] && letters[0] != 'z'))
		return false;
	description->code_alignment = cursor_varint(&entry);
	description->data_alignment = cursor_signed_varint(&entry);
	description->return_register = version == 1 ? cursor_byte(&entry) : cursor_varint(&entry);
	description->signal_frame = false;

	*augmentation = (struct augmentation){ .has_data = letters[0] == 'z' };
	struct cursor data =
		cursor_slice(&entry, augmentation->has_data ? cursor_varint(&entry) : 0);
	for (letters += augmentation->has_data; *letters && !data.failed; letters++) {
		if (*letters == 'R')
			augmentation->pointer_encoding = cursor_byte(&data);
		else if (*letters == 'P')
			read_number(&data, cursor_byte(&data));
		else if (*letters == 'L')
			cursor_byte(&data);
		else if (*letters == 'S')
			description->signal_frame = true;
		else
			return false;
	}
	description->initial_instructions = entry;
	return !entry.failed && !data.failed;
}

static bool read_description(const struct eh_frame *frames, struct cursor entry,
			     struct frame_description *description)
{
	if (entry.failed)
		return false;
	uint64_t offset = entry.at - frames->entries.at;
	uint64_t distance = cursor_unsigned(&entry, 4);
	struct augmentation augmentation;
	if (!distance ||
	    !read_common_entry(entry_at(frames, offset - distance), description, &augmentation))
		return false;

	description->start = read_pointer(&entry, augmentation.pointer_encoding,
					  frames->entries_address + offset + 4);
	description->size = read_number(&entry, augmentation.pointer_encoding);
	if (augmentation.has_data)
		cursor_slice(&entry, cursor_varint(&entry));
	description->instructions = entry;
	return !entry.failed;
}

static struct eh_frame_index_row index_row(const struct eh_frame *frames, size_t index)
{
	struct eh_frame_index_row row;
	memcpy(&row, frames->index.at + index * sizeof(row), sizeof(row));
	return row;
}

bool eh_frame_find(const struct eh_frame *frames, uint64_t address,
		   struct frame_description *description)
{
	size_t high = cursor_left(&frames->index) / sizeof(struct eh_frame_index_row);
	for (size_t low = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (frames->index_base + index_row(frames, middle).function <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!high)
		return false;

	uint64_t place = frames->index_base + index_row(frames, high - 1).description;
	return read_description(frames, entry_at(frames, place - frames->entries_address),
				description) &&
	       address - description->start < description->size;
}

bool eh_frame_next(const struct eh_frame *frames, uint64_t *next, uint64_t *offset,
		   struct frame_description *description)
{
	for (;;) {
		*offset = *next;
		struct cursor entry = entry_at(frames, *offset);
		if (entry.failed)
			return false;
		*next = entry.end - frames->entries.at;
		if (read_description(frames, entry, description))
			return true;
	}
}
