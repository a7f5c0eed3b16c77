/*
 * Finds the line of an instruction in a code object's table. It takes a byte at a time, so that a
 * BPF program can drive it. Objects/lnotab_notes.txt and InternalDocs/code_objects.md of CPython
 * describe the three formats.
 */
#pragma once

#include "common/python/layout.h"

#define PYTHON_INLINE static inline __attribute__((always_inline))

struct python_line_search {
	__s32 wanted; /* the instruction's offset in bytes */
	__s32 end; /* of the instructions that the entries so far cover */
	__s32 line;
	__u32 change; /* the part of a change of line that has been read */
	__u8 shift;
	__u8 awaits_change;
	__u8 has_no_line; /* the latest entry is for code that the compiler made up */
};

/* In 3.9 and 3.10 an entry is a length and a change of line. 3.9 makes the change afterwards. */
PYTHON_INLINE bool python_take_pair(struct python_line_search *search, __u8 minor, __u8 byte)
{
	enum { NO_LINE = 0x80 };

	search->awaits_change ^= 1;
	if (search->awaits_change) {
		search->end += byte;
		return minor > 9 || search->end <= search->wanted;
	}
	search->has_no_line = minor > 9 && byte == NO_LINE;
	if (!search->has_no_line)
		search->line += (__s8)byte;
	return search->end <= search->wanted;
}

/* From 3.11 on an entry's first byte has the high bit, and the rest are mostly columns. */
PYTHON_INLINE bool python_take_location(struct python_line_search *search, __u8 byte)
{
	enum { SAME_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15, GOES_ON = 0x40 };

	if (byte & 0x80) {
		if (search->end > search->wanted)
			return false;
		__u8 form = byte >> 3 & 15;
		search->end += ((byte & 7) + 1) * 2;
		search->has_no_line = form == NO_LOCATION;
		search->awaits_change = form >= NO_COLUMNS && form != NO_LOCATION;
		search->change = search->shift = 0;
		if (form > SAME_LINE && form < NO_COLUMNS)
			search->line += form - SAME_LINE;
	} else if (search->awaits_change) {
		search->change |= (__u32)(byte & (GOES_ON - 1)) << (search->shift & 31);
		search->shift += 6;
		search->awaits_change = byte & GOES_ON;
		__s32 distance = (__s32)(search->change >> 1);
		if (!search->awaits_change)
			search->line += search->change & 1 ? -distance : distance;
	}
	return true;
}

/* Takes the table's next byte, and returns whether it needs more. */
PYTHON_INLINE bool python_line_search_take(struct python_line_search *search, __u8 minor, __u8 byte)
{
	if (search->wanted < 0)
		return false;
	return minor < 11 ? python_take_pair(search, minor, byte)
			  : python_take_location(search, byte);
}

/* The same for a whole table. It returns the line, or 0 if the instruction has none. */
PYTHON_INLINE __u32 python_find_line(struct python_line_search search, __u8 minor,
				     const __u8 *table, __u64 size)
{
	for (__u64 index = 0;
	     index < size && python_line_search_take(&search, minor, table[index]);)
		index++;
	return search.has_no_line ? 0 : search.line;
}
