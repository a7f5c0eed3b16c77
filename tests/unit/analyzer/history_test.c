#include "analyzer/models/history.h"
#include "common/hash.h"
#include "tests/unit/support/unit.h"

/* In the end it has TICKS ticks, which have doubled in length three times. */
#define PART (UINT64_C(1) << 27)
#define END (PARTS * PART - 1)

/* Up to some count a site lists its freed blocks, and from there on it has a table. */
START_TEST(freed_blocks_give_the_same_levels_however_many_there_are)
{
	struct histories histories CLEANUP(histories_deinit) = { 0 };
	struct life life CLEANUP(life_deinit);
	life_init(&life, 0, 0);
	struct site_history site = { .frees = _i };
	struct evidence expected = { 0 };
	for (int index = 1; index <= _i; index++) {
		uint64_t died = END / _i * index;
		struct block block = { .time = hash_integer(index) % (died / 2) };
		uint64_t bytes = UINT64_C(1) << index;
		ASSERT_OK(history_add_dead(&histories, &site, &life, &block, bytes, 0, died));
		for (uint64_t part = block.time / PART; part < died / PART; part++)
			expected.levels[part] += (double)bytes;
		expected.deaths[(died - block.time) / PART]++;
	}
	ASSERT_OK(life_end(&life, &histories, &(struct block_table){ 0 }, END, true));

	struct evidence evidence = { 0 };
	history_add_evidence(&histories, &site, &life, &evidence);
	for (int part = 0; part < PARTS; part++) {
		ck_assert_double_eq(evidence.levels[part], expected.levels[part]);
		ck_assert_double_eq(evidence.deaths[part], expected.deaths[part]);
	}
}
END_TEST

START_TEST(a_brief_history_stands_for_all_sites_that_have_it)
{
	enum { SITES = 5 };
	struct histories histories CLEANUP(histories_deinit) = { 0 };
	struct life life CLEANUP(life_deinit);
	life_init(&life, 0, 0);
	ASSERT_OK(VECTOR_PUSH(&life.old_memory, (struct extent){ 0, 4096 }));
	ASSERT_OK(life_end(&life, &histories, &(struct block_table){ 0 }, END, true));
	struct site_history site = { .frees = 3 };
	struct amount sampled = amount_of(100, 100, 400);
	struct block block = { 64, 100, .time = 20 * PART };
	for (int count = 0; count < 2; count++)
		ASSERT_OK(history_add_survivor(&histories, &site, &life, &block, sampled));

	static struct evidence one_by_one;
	static struct evidence at_once;
	for (int count = 0; count < SITES; count++)
		history_add_evidence(&histories, &site, &life, &one_by_one);
	struct brief_history brief;
	ck_assert(history_in_brief(&histories, &site, &brief));
	history_add_brief_evidence(&brief, SITES, &life, &at_once);
	ck_assert_double_eq(at_once.survivor_bytes[20], SITES * 2 * 400);
	ck_assert_mem_eq(&at_once, &one_by_one, sizeof(at_once));

	block.time += PART;
	ASSERT_OK(history_add_survivor(&histories, &site, &life, &block, sampled));
	ck_assert(!history_in_brief(&histories, &site, &brief));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, freed_blocks_give_the_same_levels_however_many_there_are, 1, 21);
	tcase_add_test(tests, a_brief_history_stands_for_all_sites_that_have_it);
}
