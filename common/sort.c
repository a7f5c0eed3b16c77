#include "common/sort.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { DIGIT_BITS = 8, DIGITS = 1 << DIGIT_BITS };

struct layout {
	size_t count;
	size_t item_size;
	size_t offset;
	size_t number_size;
};

static uint64_t number_at(const struct layout *layout, const char *items, size_t index)
{
	const void *number = items + index * layout->item_size + layout->offset;
	return layout->number_size == sizeof(uint32_t) ? *(const uint32_t *)number
						       : *(const uint64_t *)number;
}

static void sort_by_digit(const struct layout *layout, int shift, const char *from, char *to)
{
	size_t starts[DIGITS + 1] = { 0 };
	for (size_t index = 0; index < layout->count; index++)
		starts[(number_at(layout, from, index) >> shift) % DIGITS + 1]++;
	for (int digit = 1; digit < DIGITS; digit++)
		starts[digit] += starts[digit - 1];
	for (size_t index = 0; index < layout->count; index++) {
		size_t place = starts[(number_at(layout, from, index) >> shift) % DIGITS]++;
		memcpy(to + place * layout->item_size, from + index * layout->item_size,
		       layout->item_size);
	}
}

struct error *sort_by_number(void *items, size_t count, size_t item_size, size_t offset,
			     size_t number_size)
{
	struct layout layout = { count, item_size, offset, number_size };
	uint64_t differing_bits = 0;
	bool is_sorted = true;
	for (size_t index = 1; index < count; index++) {
		uint64_t before = number_at(&layout, items, index - 1);
		uint64_t number = number_at(&layout, items, index);
		differing_bits |= before ^ number;
		is_sorted &= before <= number;
	}
	if (is_sorted)
		return NULL;

	char *spare AUTO_FREE = reallocarray(NULL, count, item_size);
	TRY_MEMORY(spare);
	char *from = items;
	for (int shift = 0; differing_bits; shift += DIGIT_BITS, differing_bits >>= DIGIT_BITS) {
		if (differing_bits % DIGITS == 0)
			continue;
		char *to = from == spare ? items : spare;
		sort_by_digit(&layout, shift, from, to);
		from = to;
	}
	if (from == spare)
		memcpy(items, spare, count * item_size);
	return NULL;
}
