#include "recorder/agent/module_tables.h"

/* .debug_frame is not loaded, so it is copied. Go's is large, and its own table serves instead. */
static size_t size_of_copy(const struct unwind_tables *found)
{
	return cursor_left(&found->go.table) ? 0 : cursor_left(&found->debug_frames.entries);
}

size_t module_tables_size(const struct unwind_tables *found)
{
	size_t rows = eh_frame_count_rows(&found->frames) +
		      (size_of_copy(found) ? eh_frame_count_rows(&found->debug_frames) : 0);
	if (!rows && !cursor_left(&found->go.table) && !found->has_v8)
		return 0;
	return sizeof(struct module_tables) + rows * sizeof(struct eh_frame_index_row) +
	       ((size_of_copy(found) + 7) & -8);
}

static struct cursor moved_to(struct cursor bytes, uint64_t address)
{
	return cursor_over((const void *)address, cursor_left(&bytes));
}

/* Returns the offset at which the index ends. */
static size_t lay_out_index(struct module_tables *laid, uint64_t place, size_t offset,
			    struct eh_frame *frames, const struct eh_frame *found)
{
	*frames = (struct eh_frame){ .entries = found->entries,
				     .entries_address = found->entries_address + laid->bias,
				     .is_debug_frame = found->is_debug_frame };
	eh_frame_build_index(frames, (void *)((char *)laid + offset), eh_frame_count_rows(frames));
	frames->index = moved_to(frames->index, place + offset);
	return offset + cursor_left(&frames->index);
}

void module_tables_lay_out(struct module_tables *laid, uint64_t place,
			   const struct unwind_tables *found, uint64_t bias, uint64_t checksum)
{
	struct unwind_tables *tables = &laid->tables;
	laid->size = module_tables_size(found);
	laid->bias = bias;
	laid->checksum = checksum;
	tables->has_v8 = found->has_v8;
	tables->go = (struct go_code){ moved_to(found->go.table, found->go.table_address + bias),
				       found->go.table_address + bias, found->go.text + bias };
	size_t offset = lay_out_index(laid, place, sizeof(*laid), &tables->frames, &found->frames);
	tables->frames.entries = moved_to(found->frames.entries, tables->frames.entries_address);
	if (!size_of_copy(found))
		return;
	offset = lay_out_index(laid, place, offset, &tables->debug_frames, &found->debug_frames);
	memcpy((char *)laid + offset, found->debug_frames.entries.at, size_of_copy(found));
	tables->debug_frames.entries = moved_to(found->debug_frames.entries, place + offset);
}
