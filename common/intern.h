/*
 * Interning: a table that stores each distinct row once and numbers the rows from 0.
 *
 * Rows have a fixed size. Their first `key_size` bytes identify them and must hold no padding; the
 * rest is free for the owner to change. Adding a row moves the others.
 */
#pragma once

#include <stddef.h>

#include "common/lists.h"

struct intern_slot {
	uint32_t hash;
	uint32_t id_plus_one;
};

/* The hash index behind both kinds of table. */
struct intern_index {
	struct intern_slot *slots;
	size_t capacity;
};

#define STALE_ID "an id was used after its row had been dropped, which is a fault of Reel's"

/* Dropped ids rest until the next drop, so that a stale one leads to no other row meanwhile. */
struct dropped_ids {
	id_list resting;
	id_list spare; /* these are given out again before any new one */
};

static inline size_t dropped_ids_count(const struct dropped_ids *ids)
{
	return ids->resting.count + ids->spare.count;
}

struct intern_table {
	void *rows;
	size_t count;
	size_t capacity;
	size_t row_size;
	size_t key_size;
	struct intern_index index;
	size_t hashed; /* the rows in the index */
	struct dropped_ids dropped;
	/* Only for intern_table_add_under. Each item is a row's id plus one. */
	id_list first_under; /* by parent */
	id_list next_sibling; /* by row */
};

void intern_table_init(struct intern_table *table, size_t row_size, size_t key_size);
/* For rows of `type`, whose key is all the members before `first_other`. */
#define INTERN_TABLE_INIT(table, type, first_other)                                                \
	intern_table_init(table, sizeof(type), offsetof(type, first_other))
void intern_table_deinit(struct intern_table *table);

/* Finds the row with this key, or appends a copy of `row`. */
MUST_CHECK struct error *intern_table_add(struct intern_table *table, const void *row,
					  uint32_t *id);

/*
 * The same for rows whose key includes `parent`, an id that few of them share as a rule, as in a
 * tree. A parent lists its first rows itself, which is smaller than hashing them, and keeps
 * neighbours close in memory. A key must always be added in the same way.
 */
MUST_CHECK struct error *intern_table_add_under(struct intern_table *table, uint32_t parent,
						const void *row, uint32_t *id);

/*
 * Drops and zeroes each row for which keep[id] is false. `keep` has an item for every id, and it is
 * an error to keep one that was dropped. Rows that were added under a parent must start with that.
 */
MUST_CHECK struct error *intern_table_retain(struct intern_table *table, const bool *keep);

static inline size_t intern_table_used(const struct intern_table *table)
{
	return table->count - dropped_ids_count(&table->dropped);
}

static inline void *intern_table_row(const struct intern_table *table, uint32_t id)
{
	return (char *)table->rows + id * table->row_size;
}

/* A table that interns strings, which never move. A zeroed table is empty. */
struct string_table {
	VECTOR(char *) strings;
	struct intern_index index;
	VECTOR(bool) passing; /* by id: whether the string may be dropped */
	struct dropped_ids dropped;
};

void string_table_deinit(struct string_table *table);

/* `text` needs no terminator; it ends at `length` or at its first NUL. */
MUST_CHECK struct error *string_table_add(struct string_table *table, const char *text,
					  size_t length, uint32_t *id);

/*
 * Adds a string that string_table_retain may drop again. The string becomes permanent if
 * string_table_add is called for it too.
 */
MUST_CHECK struct error *string_table_add_passing(struct string_table *table, const char *text,
						  size_t length, uint32_t *id);

/* Drops the passing strings that are not to be kept, as intern_table_retain does. */
MUST_CHECK struct error *string_table_retain(struct string_table *table, const bool *keep);
