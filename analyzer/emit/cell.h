/* The rows of a table, for the formats that write one. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum cell_type {
	CELL_FLAG,
	CELL_NUMBER,
	CELL_SERIAL, /* a number that differs little from row to row */
	CELL_ADDRESS,
	CELL_TIME, /* microseconds since 1970 UTC */
	CELL_REAL,
	CELL_TEXT,
	CELL_TEXT_MAP, /* from text to text */
	CELL_NUMBER_MAP,
};

struct table_column {
	const char *name;
	enum cell_type type;
};

/* A zeroed cell is unknown, or an empty map. */
struct cell {
	bool is_known;
	unsigned pair_count;
	union {
		uint64_t number;
		double real;
		const char *text;
		const struct cell *pairs; /* keys and values in turn, all of them known */
	};
};

static inline struct cell cell_if(bool is_known, uint64_t number)
{
	return (struct cell){ is_known, .number = number };
}

static inline struct cell cell_number(uint64_t number)
{
	return cell_if(true, number);
}

static inline struct cell cell_unless_zero(uint64_t number)
{
	return cell_if(number, number);
}

static inline struct cell cell_real(double real)
{
	return (struct cell){ isfinite(real), .real = real };
}

/* NULL and "" are unknown. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){ text && *text, .text = text };
}

static inline struct cell cell_map(const struct cell *pairs, unsigned pair_count)
{
	return (struct cell){ true, pair_count, .pairs = pairs };
}
