#include "format/live/block_table.h"
#include "tests/unit/support/unit.h"

enum { ADDRESSES = 3000, STEPS = 60000 };

static void expect_block(bool found, const struct block *block, const struct block *expected)
{
	if (found != (expected->time != 0))
		ck_abort_msg("a block is wrongly %s", found ? "present" : "absent");
	if (found && (block->address != expected->address || block->size != expected->size ||
		      block->time != expected->time || block->tag != expected->tag))
		ck_abort_msg("a block has changed");
}

START_TEST(agrees_with_an_array)
{
	static struct block expected[ADDRESSES];
	static const uint64_t sizes[] = { 0, 24, UINT64_MAX };
	struct block_table table CLEANUP(block_table_deinit) = { 0 };
	uint64_t random = _i;
	uint64_t stride = UINT64_C(1) << 12 * _i;
	for (uint64_t step = 1; step <= STEPS; step++) {
		uint64_t index = next_random(&random) % ADDRESSES;
		struct block block = { index * stride,
				       sizes[next_random(&random) % ARRAY_LENGTH(sizes)], step,
				       step % 2 ? 0 : UINT32_MAX - 1 };
		struct block old = { 0 };
		bool found = false;
		bool adds = next_random(&random) % 10 < (step < STEPS / 2 ? 8 : 3);
		if (adds)
			ASSERT_OK(block_table_add(&table, &block, &old, &found));
		else
			found = block_table_remove(&table, block.address, &old);
		expect_block(found, &old, &expected[index]);
		expected[index] = adds ? block : (struct block){ 0 };
	}

	size_t listed = 0;
	struct block block;
	for (size_t at = 0; block_table_next(&table, &at, &block); listed++) {
		expect_block(true, &block, &expected[block.address / stride]);
		expected[block.address / stride].time = 0;
	}
	ck_assert_uint_eq(listed, table.count);
	for (size_t index = 0; index < ADDRESSES; index++)
		expect_block(false, NULL, &expected[index]);
}
END_TEST

START_TEST(memory_follows_the_live_blocks)
{
	struct block_table table CLEANUP(block_table_deinit) = { 0 };
	for (uint64_t step = 0; step < 500000; step++) {
		struct block block = { .address = 16 * step };
		bool found;
		ASSERT_OK(block_table_add(&table, &block, &(struct block){ 0 }, &found));
		block_table_remove(&table, 16 * (step - 1000), &block);
	}
	ck_assert_uint_eq(table.count, 1000);
	ck_assert_uint_le(table.nodes_used, 1002);
	ck_assert_uint_le(table.bucket_count, 4400);
}
END_TEST

/* Were the multiplier known, these addresses would all have the key 0. */
START_TEST(addresses_cannot_be_chosen_to_collide)
{
	struct block_table table CLEANUP(block_table_deinit) = { 0 };
	for (uint64_t high = 0; high < 5000; high++) {
		struct block block = { .address =
					       (high << 32 | (uint32_t)(-high * 0x9e3779b1)) * 32 };
		bool found;
		ASSERT_OK(block_table_add(&table, &block, &(struct block){ 0 }, &found));
	}
	size_t used = 0;
	for (uint32_t index = 0; index < table.bucket_count; index++)
		used += table.buckets[index] != 0;
	ck_assert_uint_gt(used, 10);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, agrees_with_an_array, 0, 5);
	tcase_add_test(tests, memory_follows_the_live_blocks);
	tcase_add_test(tests, addresses_cannot_be_chosen_to_collide);
}
