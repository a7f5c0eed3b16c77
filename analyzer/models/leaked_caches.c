#include "analyzer/models/leaked_caches.h"

static int compare_caches(const void *left_cache, const void *right_cache)
{
	const struct leaked_cache *left = left_cache;
	const struct leaked_cache *right = right_cache;
	return COMPARE(right->bytes, left->bytes) ?: COMPARE(left->name, right->name);
}

struct error *leaked_caches_gather(const struct profile *profile, leaked_caches *caches)
{
	if (profile->space != SPACE_SLAB)
		return NULL;
	struct map places CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(entry, &profile->entries) {
		struct map_entry *place;
		TRY(map_insert(&places, entry->label, &place));
		if (!place->value) {
			TRY(VECTOR_PUSH(caches, (struct leaked_cache){ .name = entry->label }));
			place->value = caches->count;
		}
		struct leaked_cache *cache = &caches->items[place->value - 1];
		cache->bytes += entry->value;
		cache->blocks += entry->count;
		cache->oldest_age = MAX(cache->oldest_age, entry->oldest_age);
		cache->uncertain |= entry->uncertain;
	}
	VECTOR_SORT(caches, compare_caches);
	return NULL;
}
