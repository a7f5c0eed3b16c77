#include "recorder/agent/engine/sampling.h"

#include <sys/mman.h>

/*
 * The set is a row of hash tables, each eight times the last. A block goes into the first whose
 * bucket has room, so a small set touches little memory, and nothing ever moves or needs a lock.
 */
enum { BUCKET_SLOTS = 8, FIRST_TABLE_BITS = 9, GROWTH_BITS = 3, TABLES = 4 };

struct block_set {
	uint32_t tables_used;
	alignas(64) uintptr_t buckets[(1 << FIRST_TABLE_BITS) * (1 + 8 + 64 + 512)][BUCKET_SLOTS];
};

uint8_t sampling_filter[FILTER_SIZE];
static struct block_set *set;

void sampling_init(void)
{
	if (set) {
		unmap_private_memory(set, sizeof(*set));
		set = NULL;
		memset(sampling_filter, 0, sizeof(sampling_filter));
	}
	if (!session.settings.sample_interval)
		return;
	/* A child's set starts empty, since the blocks that it inherits count as its parent's. */
	set = map_private_memory(sizeof(*set));
	if (set) {
		SYSTEM_CALL(madvise, set, sizeof(*set), MADV_WIPEONFORK);
		SYSTEM_CALL(madvise, set, sizeof(*set), MADV_NOHUGEPAGE);
	}
}

static uint64_t scramble(uint64_t value)
{
	value = (value ^ value >> 31) * 0x9e3779b97f4a7c15;
	return (value ^ value >> 29) * 0xd6e8feb86659fd93;
}

void sampling_seed(struct thread *thread)
{
	static uint64_t seeds;

	thread->random = scramble(scramble(ADD(seeds, 1) + session.settings.secret) ^ session.key ^
				  (uintptr_t)thread) |
			 1;
}

bool sampling_thins_out(struct thread *thread, size_t size, uint64_t screened_at)
{
	if (!thread->random)
		sampling_seed(thread);
	double passed = size < screened_at ? (double)(size + 1) / (double)screened_at : 1;
	double draw = (double)sampling_draw(thread, 1ULL << 53) / (double)(1ULL << 53);
	return draw * passed >= (double)(size ?: 1) / (double)session.settings.sample_interval;
}

/* A count that has saturated stays so, since its true value is no longer known. */
void filter_count(uintptr_t address, int change)
{
	uint8_t *slot = filter_slot(address);
	uint8_t count;
	do
		count = LOAD(*slot);
	while (count != UINT8_MAX && !REPLACE(*slot, count, count + change));
}

static bool replace_in_table(unsigned table, uintptr_t block, uintptr_t old, uintptr_t value)
{
	size_t start = 0;
	for (unsigned earlier = 0; earlier < table; earlier++)
		start += 1U << (FIRST_TABLE_BITS + earlier * GROWTH_BITS);
	unsigned bits = FIRST_TABLE_BITS + table * GROWTH_BITS;
	uintptr_t *bucket = set->buckets[start + (scramble(block) >> (64 - bits))];
	for (int index = 0; index < BUCKET_SLOTS; index++) {
		if (LOAD(bucket[index]) == old && REPLACE(bucket[index], old, value))
			return true;
	}
	return false;
}

bool sampling_follow(uintptr_t block)
{
	for (unsigned table = 0; set && table < TABLES; table++) {
		if (!replace_in_table(table, block, 0, block))
			continue;
		raise_to(&set->tables_used, table + 1);
		filter_count(block, 1);
		return true;
	}
	return false;
}

bool sampling_unfollow(uintptr_t block)
{
	unsigned used = set && LOAD(*filter_slot(block)) ? LOAD(set->tables_used) : 0;
	for (unsigned table = 0; table < used; table++) {
		if (replace_in_table(table, block, block, 0)) {
			filter_count(block, -1);
			return true;
		}
	}
	return false;
}
