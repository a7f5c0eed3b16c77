/* The frames of Go's functions, by the table that its runtime keeps, from Go 1.18 on. */
#pragma once

#include "common/go_module.h"

/* A zeroed one has no functions. */
struct go_code {
	struct cursor table; /* from its header on */
	uint64_t table_address;
	uint64_t text; /* what the table's functions count from */
};

bool go_code_find(struct go_code *code, const struct go_search *search);

struct go_frame {
	const char *name;
	uint64_t start;
	uint32_t size; /* how far the stack pointer is below its place at the entry */
	uint32_t first_size; /* the first that is above 0, as the prologue makes it, or else 0 */
	bool is_outermost;
	bool sets_sp; /* in a way that the size does not follow */
};

static inline bool go_frame_is(const struct go_frame *frame, const char *name)
{
	return strcmp(frame->name, name) == 0;
}

/* False if the address is in none of the table's functions. */
bool go_code_frame_at(const struct go_code *code, uint64_t address, struct go_frame *frame);
