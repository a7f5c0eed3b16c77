#include "common/map.h"

#include "common/hash.h"

void map_deinit(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

/* Returns the key's entry, or the free one where it belongs. */
static struct map_entry *probe(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1;
	size_t index = hash_integer(key ^ hash_seed) & mask;
	while (map->entries[index].used && map->entries[index].key != key)
		index = (index + 1) & mask;
	return &map->entries[index];
}

struct map_entry *map_find(const struct map *map, uint64_t key)
{
	struct map_entry *entry = map->count ? probe(map, key) : NULL;
	return entry && entry->used ? entry : NULL;
}

static struct error *grow(struct map *map)
{
	struct map larger = { .capacity = MAX(map->capacity * 2, 8), .count = map->count };
	TRY_ALLOCATE(larger.entries, larger.capacity);
	MAP_FOR_EACH(entry, map)
		*probe(&larger, entry->key) = *entry;
	free(map->entries);
	*map = larger;
	return NULL;
}

struct error *map_insert(struct map *map, uint64_t key, struct map_entry **entry)
{
	if (map->count * 3 >= map->capacity * 2)
		TRY(grow(map));
	*entry = probe(map, key);
	if (!(*entry)->used) {
		**entry = (struct map_entry){ .key = key, .used = true };
		map->count++;
	}
	return NULL;
}

struct error *map_set(struct map *map, uint64_t key, uint64_t value)
{
	struct map_entry *entry;
	TRY(map_insert(map, key, &entry));
	entry->value = value;
	return NULL;
}

void map_remove(struct map *map, uint64_t key)
{
	struct map_entry *entry = map_find(map, key);
	if (!entry)
		return;

	/* Later entries of the same run move back, so that no probe stops early at the hole. */
	size_t mask = map->capacity - 1;
	size_t hole = entry - map->entries;
	for (size_t next = (hole + 1) & mask; map->entries[next].used; next = (next + 1) & mask) {
		size_t home = hash_integer(map->entries[next].key ^ hash_seed) & mask;
		if (((next - home) & mask) >= ((next - hole) & mask)) {
			map->entries[hole] = map->entries[next];
			hole = next;
		}
	}
	map->entries[hole].used = false;
	map->count--;
}

struct map_entry *map_next(const struct map *map, size_t index)
{
	for (; index < map->capacity; index++) {
		if (map->entries[index].used)
			return &map->entries[index];
	}
	return NULL;
}
