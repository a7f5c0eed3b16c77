#include "analyzer/models/distribution.h"

#include "common/vector.h"

enum { KEPT_BITS = 10 };

void distribution_deinit(struct distribution *distribution)
{
	map_deinit(&distribution->counts);
}

/* The middle of the values that share the leading bits. */
static uint64_t rounded(uint64_t value)
{
	int dropped = 64 - __builtin_clzll(value | 1) - KEPT_BITS;
	return dropped > 0 ? value >> dropped << dropped | UINT64_C(1) << (dropped - 1) : value;
}

static struct error *count_value(struct map *counts, uint64_t value, uint64_t times)
{
	struct map_entry *entry;
	TRY(map_insert(counts, value, &entry));
	entry->value += times;
	return NULL;
}

static struct error *start_rounding(struct distribution *distribution)
{
	struct map exact CLEANUP(map_deinit) = distribution->counts;
	distribution->counts = (struct map){ 0 };
	distribution->rounds = true;
	MAP_FOR_EACH(entry, &exact)
		TRY(count_value(&distribution->counts, rounded(entry->key), entry->value));
	return NULL;
}

struct error *distribution_add(struct distribution *distribution, uint64_t value)
{
	distribution->count++;
	distribution->max = MAX(distribution->max, value);
	distribution->sum += (double)value;
	TRY(count_value(&distribution->counts, distribution->rounds ? rounded(value) : value, 1));
	bool full = !distribution->rounds && distribution->counts.count > DISTRIBUTION_EXACT_VALUES;
	return full ? start_rounding(distribution) : NULL;
}

static int compare_entries(const void *left, const void *right)
{
	return COMPARE(((const struct map_entry *)left)->key,
		       ((const struct map_entry *)right)->key);
}

struct error *distribution_percentile(const struct distribution *distribution, unsigned percent,
				      uint64_t *value)
{
	VECTOR(struct map_entry) sorted CLEANUP(vector_deinit) = { 0 };
	MAP_FOR_EACH(entry, &distribution->counts)
		TRY(VECTOR_PUSH(&sorted, *entry));
	VECTOR_SORT(&sorted, compare_entries);

	*value = 0;
	uint64_t passed = 0;
	VECTOR_FOR_EACH(entry, &sorted) {
		*value = MIN(entry->key, distribution->max);
		passed += entry->value;
		if (passed * 100 >= distribution->count * percent)
			break;
	}
	return NULL;
}
