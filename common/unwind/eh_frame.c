#include "common/unwind/eh_frame.h"

/* A pointer's encoding has a format in the low bits, and what it counts from in the high ones. */
enum {
	DW_EH_PE_absptr = 0x00,
	DW_EH_PE_uleb128 = 0x01,
	DW_EH_PE_udata2 = 0x02,
	DW_EH_PE_udata4 = 0x03,
	DW_EH_PE_udata8 = 0x04,
	DW_EH_PE_sleb128 = 0x09,
	DW_EH_PE_sdata2 = 0x0a,
	DW_EH_PE_sdata4 = 0x0b,
	DW_EH_PE_sdata8 = 0x0c,
	POINTER_FORMAT_MASK = 0x0f,
	DW_EH_PE_pcrel = 0x10,
	DW_EH_PE_datarel = 0x30,
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding)
{
	switch (encoding & POINTER_FORMAT_MASK) {
	case DW_EH_PE_uleb128:
		return cursor_varint(cursor);
	case DW_EH_PE_sleb128:
		return cursor_signed_varint(cursor);
	case DW_EH_PE_udata2:
		return cursor_unsigned(cursor, 2);
	case DW_EH_PE_sdata2:
		return (int16_t)cursor_unsigned(cursor, 2);
	case DW_EH_PE_udata4:
		return cursor_unsigned(cursor, 4);
	case DW_EH_PE_sdata4:
		return (int32_t)cursor_unsigned(cursor, 4);
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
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
	if (origin && origin != DW_EH_PE_pcrel)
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
	if (header.failed || version != 1 || row_encoding != (DW_EH_PE_datarel | DW_EH_PE_sdata4) ||
	    rows > cursor_left(&header) / sizeof(struct eh_frame_index_row))
		return false;
	frames->index = cursor_slice(&header, rows * sizeof(struct eh_frame_index_row));
	frames->index_base = header_address;
	return true;
}

/* The body of the CIE or FDE at this offset, which follows its length. */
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

/* The word that follows an entry's length if it is a CIE. */
static uint64_t id_of_cie(const struct eh_frame *frames)
{
	return frames->is_debug_frame ? UINT32_MAX : 0;
}

static bool read_cie(const struct eh_frame *frames, uint64_t offset, struct fde *fde,
		     struct augmentation *augmentation)
{
	struct cursor entry = entry_at(frames, offset);
	uint64_t id = cursor_unsigned(&entry, 4);
	uint8_t version = cursor_byte(&entry);
	const char *letters = cursor_string(&entry);
	if (id != id_of_cie(frames) || (version != 1 && version != 3 && version != 4) ||
	    (letters[0] && letters[0] != 'z' && letters[0] != 'S'))
		return false;
	/* These two bytes are the sizes of an address and of a segment's selector. */
	if (version == 4 && cursor_unsigned(&entry, 2) != sizeof(uint64_t))
		return false;
	fde->code_alignment = cursor_varint(&entry);
	fde->data_alignment = cursor_signed_varint(&entry);
	fde->return_register = version == 1 ? cursor_byte(&entry) : cursor_varint(&entry);
	fde->signal_frame = false;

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
			fde->signal_frame = true;
		else if (*letters != 'B' &&
			 *letters != 'G') /* arm64's second key, and tagged stacks */
			return false;
	}
	fde->initial_instructions = entry;
	return !entry.failed && !data.failed;
}

static bool read_fde(const struct eh_frame *frames, struct cursor entry, struct fde *fde)
{
	if (entry.failed)
		return false;
	uint64_t offset = entry.at - frames->entries.at;
	/* In .eh_frame this is the distance back to the CIE, and in .debug_frame its offset. */
	uint64_t cie = cursor_unsigned(&entry, 4);
	struct augmentation augmentation;
	if (cie == id_of_cie(frames) ||
	    !read_cie(frames, frames->is_debug_frame ? cie : offset - cie, fde, &augmentation))
		return false;

	fde->start = read_pointer(&entry, augmentation.pointer_encoding,
				  frames->entries_address + offset + 4);
	fde->size = read_number(&entry, augmentation.pointer_encoding);
	if (frames->is_debug_frame) {
		/* A linker leaves 0 for a function that it has dropped. */
		fde->size = fde->start ? fde->size : 0;
		fde->start += frames->entries_address;
	}
	if (augmentation.has_data)
		cursor_slice(&entry, cursor_varint(&entry));
	fde->instructions = entry;
	return !entry.failed;
}

static struct eh_frame_index_row index_row(const struct eh_frame *frames, size_t index)
{
	struct eh_frame_index_row row;
	memcpy(&row, frames->index.at + index * sizeof(row), sizeof(row));
	return row;
}

static size_t row_count(const struct eh_frame *frames)
{
	return cursor_left(&frames->index) / sizeof(struct eh_frame_index_row);
}

/* How many functions start at the address or before it. */
static size_t rows_up_to(const struct eh_frame *frames, uint64_t address)
{
	size_t high = row_count(frames);
	for (size_t low = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (frames->index_base + index_row(frames, middle).function <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return high;
}

uint64_t eh_frame_gap_at(const struct eh_frame *frames, uint64_t address)
{
	size_t next = rows_up_to(frames, address);
	if (!next || next == row_count(frames))
		return 0;
	return (int64_t)index_row(frames, next).function - index_row(frames, next - 1).function;
}

bool eh_frame_divides(const struct eh_frame *frames, uint64_t earlier, uint64_t later)
{
	struct fde fde;
	if (eh_frame_find(frames, earlier, &fde))
		return later - fde.start >= fde.size;
	return rows_up_to(frames, earlier) != rows_up_to(frames, later);
}

bool eh_frame_find(const struct eh_frame *frames, uint64_t address, struct fde *fde)
{
	size_t high = rows_up_to(frames, address);
	if (!high)
		return false;

	uint64_t place = frames->index_base + index_row(frames, high - 1).fde;
	struct eh_frame table = *frames;
	if (place - table.entries_address >= cursor_left(&table.entries) && table.find_segment)
		table.entries = table.find_segment(table.module, place, &table.entries_address);
	return read_fde(&table, entry_at(&table, place - table.entries_address), fde) &&
	       address - fde->start < fde->size;
}

/* Returns their number, and stores as many as there is room for. */
static size_t list_rows(const struct eh_frame *frames, struct eh_frame_index_row *rows, size_t room)
{
	size_t count = 0;
	for (uint64_t offset = 0;;) {
		struct cursor entry = entry_at(frames, offset);
		struct fde fde;
		if (entry.failed)
			return count;
		if (read_fde(frames, entry, &fde) && fde.size && count++ < room)
			rows[count - 1] = (struct eh_frame_index_row){
				(int32_t)(fde.start - frames->entries_address), (int32_t)offset
			};
		offset = entry.end - frames->entries.at;
	}
}

size_t eh_frame_count_rows(const struct eh_frame *frames)
{
	return list_rows(frames, NULL, 0);
}

/* Shell's sort, since qsort may allocate. */
static void sort_rows(struct eh_frame_index_row *rows, size_t count)
{
	for (size_t gap = count / 2; gap; gap = gap == 2 ? 1 : gap * 5 / 11) {
		for (size_t index = gap; index < count; index++) {
			struct eh_frame_index_row row = rows[index];
			size_t place = index;
			for (; place >= gap && rows[place - gap].function > row.function;
			     place -= gap)
				rows[place] = rows[place - gap];
			rows[place] = row;
		}
	}
}

void eh_frame_build_index(struct eh_frame *frames, struct eh_frame_index_row *rows, size_t count)
{
	list_rows(frames, rows, count);
	sort_rows(rows, count);
	frames->index = cursor_over(rows, count * sizeof(*rows));
	frames->index_base = frames->entries_address;
}
