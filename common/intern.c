#include "common/intern.h"

#include <assert.h>
#include <string.h>

#include "common/hash.h"

/* The seed is random in each run, so that a file cannot be made of keys that all collide. */
static uint32_t hash_key(const void *key, size_t size)
{
	return XXH3_64bits_withSeed(key, size, hash_seed);
}

/*
 * Moves the ids into a new index of this capacity. If `keep` is not NULL, only those it marks are
 * moved.
 */
static struct error *index_rebuild(struct intern_index *index, size_t capacity, const bool *keep)
{
	struct intern_index rebuilt = { .capacity = capacity };
	TRY_ALLOCATE(rebuilt.slots, capacity);
	for (size_t old = 0; old < index->capacity; old++) {
		struct intern_slot slot = index->slots[old];
		if (!slot.id_plus_one || (keep && !keep[slot.id_plus_one - 1]))
			continue;
		size_t at = slot.hash;
		while (rebuilt.slots[at & (capacity - 1)].id_plus_one)
			at++;
		rebuilt.slots[at & (capacity - 1)] = slot;
	}
	free(index->slots);
	*index = rebuilt;
	return NULL;
}

/* Keeps the index at most three quarters full when it holds one more than `count` ids. */
static struct error *index_make_room(struct intern_index *index, size_t count)
{
	if (count * 4 < index->capacity * 3)
		return NULL;
	return count < INT32_MAX ? index_rebuild(index, MAX(index->capacity * 2, 16), NULL)
				 : error_no_memory();
}

static void dropped_ids_deinit(struct dropped_ids *ids)
{
	vector_deinit(&ids->resting);
	vector_deinit(&ids->spare);
}

/* Makes the resting ids spare, and lets those rest that are in use and not to be kept. */
static struct error *drop_ids(struct dropped_ids *ids, const bool *keep, size_t count)
{
	VECTOR_FOR_EACH(id, &ids->resting)
		TRY(VECTOR_PUSH(&ids->spare, *id));
	ids->resting.count = 0;
	bool *is_spare AUTO_FREE = NULL;
	TRY_ALLOCATE(is_spare, count);
	VECTOR_FOR_EACH(id, &ids->spare)
		is_spare[*id] = true;
	for (uint32_t id = 0; id < count; id++) {
		if (keep[id] && is_spare[id])
			return error_create(STALE_ID);
		if (!keep[id] && !is_spare[id])
			TRY(VECTOR_PUSH(&ids->resting, id));
	}
	return NULL;
}

static uint32_t take_id(struct dropped_ids *ids, uint32_t next_new)
{
	return ids->spare.count ? ids->spare.items[--ids->spare.count] : next_new;
}

/* Returns the next slot, from *position on, that is free or has this hash. */
static struct intern_slot *index_candidate(const struct intern_index *index, uint32_t hash,
					   size_t *position)
{
	for (;;) {
		struct intern_slot *slot = &index->slots[(*position)++ & (index->capacity - 1)];
		if (!slot->id_plus_one || slot->hash == hash)
			return slot;
	}
}

void intern_table_init(struct intern_table *table, size_t row_size, size_t key_size)
{
	*table = (struct intern_table){ .row_size = row_size, .key_size = key_size };
}

void intern_table_deinit(struct intern_table *table)
{
	free(table->rows);
	free(table->index.slots);
	dropped_ids_deinit(&table->dropped);
	vector_deinit(&table->first_under);
	vector_deinit(&table->next_sibling);
	intern_table_init(table, table->row_size, table->key_size);
}

static struct error *append_row(struct intern_table *table, const void *row, uint32_t *id)
{
	static_assert(offsetof(struct intern_table, capacity) == offsetof(id_list, capacity) &&
			      offsetof(struct intern_table, count) == offsetof(id_list, count),
		      "vector_grow takes the table for a vector");
	if (table->count == table->capacity && !table->dropped.spare.count)
		TRY(table->count < INT32_MAX ? vector_grow(table, table->row_size, table->count + 1)
					     : error_no_memory());
	*id = take_id(&table->dropped, table->count);
	table->count += *id == table->count;
	memmove(intern_table_row(table, *id), row, table->row_size);
	return NULL;
}

struct error *intern_table_add(struct intern_table *table, const void *row, uint32_t *id)
{
	TRY(index_make_room(&table->index, table->hashed));
	uint32_t hash = hash_key(row, table->key_size);
	size_t position = hash;
	struct intern_slot *slot;
	while ((slot = index_candidate(&table->index, hash, &position))->id_plus_one) {
		*id = slot->id_plus_one - 1;
		if (memcmp(intern_table_row(table, *id), row, table->key_size) == 0)
			return NULL;
	}
	TRY(append_row(table, row, id));
	*slot = (struct intern_slot){ hash, *id + 1 };
	table->hashed++;
	return NULL;
}

struct error *intern_table_add_under(struct intern_table *table, uint32_t parent, const void *row,
				     uint32_t *id)
{
	enum { MOST_LISTED = 4 };

	TRY(VECTOR_EXTEND(&table->first_under, (size_t)parent + 1));
	TRY(VECTOR_EXTEND(&table->next_sibling, table->count + 1));
	uint32_t *link = &table->first_under.items[parent];
	for (int listed = 0; listed < MOST_LISTED; listed++) {
		if (!*link) {
			TRY(append_row(table, row, id));
			*link = *id + 1;
			return NULL;
		}
		*id = *link - 1;
		if (memcmp(intern_table_row(table, *id), row, table->key_size) == 0)
			return NULL;
		link = &table->next_sibling.items[*id];
	}
	return intern_table_add(table, row, id);
}

struct error *intern_table_retain(struct intern_table *table, const bool *keep)
{
	TRY(drop_ids(&table->dropped, keep, table->count));
	if (!table->dropped.resting.count)
		return NULL;
	VECTOR_FOR_EACH(id, &table->dropped.resting)
		memset(intern_table_row(table, *id), 0, table->row_size);

	/* Each row that stays is added anew, and is given its own id as the next spare one. */
	bool is_tree = table->first_under.count;
	free(table->index.slots);
	table->index = (struct intern_index){ 0 };
	table->hashed = table->first_under.count = table->next_sibling.count = 0;
	for (uint32_t id = 0, same; id < table->count; id++) {
		if (!keep[id])
			continue;
		const void *row = intern_table_row(table, id);
		TRY(VECTOR_PUSH(&table->dropped.spare, id));
		TRY(is_tree ? intern_table_add_under(table, *(const uint32_t *)row, row, &same)
			    : intern_table_add(table, row, &same));
	}
	return NULL;
}

void string_table_deinit(struct string_table *table)
{
	VECTOR_FOR_EACH(string, &table->strings)
		free(*string);
	vector_deinit(&table->strings);
	free(table->index.slots);
	vector_deinit(&table->passing);
	dropped_ids_deinit(&table->dropped);
	*table = (struct string_table){ 0 };
}

static struct error *add_string(struct string_table *table, const char *text, size_t length,
				uint32_t *id, bool *added)
{
	TRY(index_make_room(&table->index, table->strings.count));
	length = strnlen(text, length);
	uint32_t hash = hash_key(text, length);
	size_t position = hash;
	struct intern_slot *slot;
	while ((slot = index_candidate(&table->index, hash, &position))->id_plus_one) {
		*id = slot->id_plus_one - 1;
		const char *known = table->strings.items[*id];
		if (strncmp(known, text, length) == 0 && !known[length])
			return NULL;
	}

	char *copy AUTO_FREE = strndup(text, length);
	TRY_MEMORY(copy);
	*id = take_id(&table->dropped, table->strings.count);
	TRY(VECTOR_EXTEND(&table->strings, (size_t)*id + 1));
	table->strings.items[*id] = TAKE(copy);
	*slot = (struct intern_slot){ hash, *id + 1 };
	*added = true;
	return NULL;
}

struct error *string_table_add(struct string_table *table, const char *text, size_t length,
			       uint32_t *id)
{
	bool added;
	TRY(add_string(table, text, length, id, &added));
	if (*id < table->passing.count)
		table->passing.items[*id] = false;
	return NULL;
}

struct error *string_table_add_passing(struct string_table *table, const char *text, size_t length,
				       uint32_t *id)
{
	bool added = false;
	TRY(add_string(table, text, length, id, &added));
	TRY(VECTOR_EXTEND(&table->passing, (size_t)*id + 1));
	table->passing.items[*id] |= added;
	return NULL;
}

struct error *string_table_retain(struct string_table *table, const bool *keep)
{
	bool *stays AUTO_FREE = NULL;
	TRY_ALLOCATE(stays, table->strings.count);
	for (size_t id = 0; id < table->strings.count; id++)
		stays[id] = keep[id] || id >= table->passing.count || !table->passing.items[id];
	TRY(drop_ids(&table->dropped, stays, table->strings.count));
	TRY(index_rebuild(&table->index, table->index.capacity, stays));
	VECTOR_FOR_EACH(id, &table->dropped.resting)
		free(TAKE(table->strings.items[*id]));
	return NULL;
}
