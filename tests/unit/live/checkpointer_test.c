/* The tests of `reel cut` also compare checkpoints with their originals, on long random runs. */
#include "format/live/checkpointer.h"
#include "tests/unit/support/unit.h"

static struct catalog catalog;
static struct checkpointer live;
static uint64_t now;

static void set_up(void)
{
	ASSERT_OK(catalog_init(&catalog));
	checkpointer_init(&live, &catalog, 8);
}

static void clean_up(void)
{
	checkpointer_deinit(&live);
	catalog_deinit(&catalog);
}

static uint32_t new_process(uint32_t pid)
{
	struct thread thread = { .tid = pid };
	uint32_t id;
	ASSERT_OK(catalog_add(&catalog, TABLE_IMAGES,
			      &(struct image){ .start_time = now, .pid = pid }, &thread.image));
	ASSERT_OK(catalog_add(&catalog, TABLE_THREADS, &thread, &id));
	return id;
}

static void apply(enum event_kind kind, uint32_t thread, uint64_t address, uint64_t size)
{
	struct event event = { ++now, kind, .thread = thread,
			       .block = { .address = address, .size = size } };
	ASSERT_OK(checkpointer_apply(&live, &event, 1));
}

static void lose(uint32_t thread, enum source source)
{
	struct event event = { ++now, EVENT_LOSS, .sources = source, .thread = thread };
	ASSERT_OK(checkpointer_apply(&live, &event, 1));
}

/* Each block as " ADDRESS+SIZE", with a ? if it is uncertain. */
static void assert_blocks(const char *expected)
{
	event_vector blocks CLEANUP(vector_deinit) = { 0 };
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	ASSERT_OK(checkpointer_list(&live, &blocks));
	buffer_printf(&text, "%s", "");
	VECTOR_FOR_EACH(block, &blocks)
		buffer_printf(&text, " %d+%d%s", (int)block->block.address, (int)block->block.size,
			      block->flags & EVENT_UNCERTAIN ? "?" : "");
	ck_assert_str_eq((char *)text.bytes, expected);
}

START_TEST(an_image_takes_its_own_blocks_with_it)
{
	static const enum event_kind endings[] = { EVENT_EXIT, EVENT_EXEC, EVENT_FORK };
	uint32_t first = new_process(1);
	uint32_t second = new_process(2);
	apply(EVENT_ALLOC, first, 10, 1);
	apply(EVENT_ALLOC, second, 10, 2);
	apply(EVENT_MAP, first, 10, 3);
	apply(EVENT_SLAB_ALLOC, first, 10, 4);
	assert_blocks(" 10+1 10+2 10+3 10+4");
	apply(endings[_i], _i ? new_process(1) : first, 0, 0);
	assert_blocks(" 10+2 10+4");
	apply(EVENT_SLAB_FREE, second, 10, 0);
	assert_blocks(" 10+2");
}
END_TEST

START_TEST(a_loss_casts_doubt_on_older_blocks_of_its_source)
{
	uint32_t first = new_process(1);
	uint32_t second = new_process(2);
	apply(EVENT_ALLOC, first, 10, 1);
	apply(EVENT_ALLOC, second, 20, 1);
	apply(EVENT_SLAB_ALLOC, second, 30, 1);
	lose(0, SOURCE_CPU);
	assert_blocks(" 10+1 20+1 30+1");
	lose(first, SOURCE_HEAP);
	assert_blocks(" 10+1? 20+1 30+1");
	lose(0, SOURCE_HEAP);
	assert_blocks(" 10+1? 20+1? 30+1");
	lose(first, SOURCE_KMEM);
	apply(EVENT_ALLOC, first, 40, 1);
	assert_blocks(" 10+1? 20+1? 30+1? 40+1");
}
END_TEST

START_TEST(ranges_are_split_and_sampled_remnants_are_doubted)
{
	apply(EVENT_MAP, 0, 100, 20);
	apply(EVENT_UNMAP, 0, 102, 4);
	apply(EVENT_PAGE_ALLOC, 0, 200, 20);
	apply(EVENT_PAGE_FREE, 0, 202, 4);
	apply(EVENT_PAGE_ALLOC, 0, 300, 2);
	assert_blocks(" 100+2 106+14 200+2? 206+14 300+2");
}
END_TEST

static void apply_late(enum event_kind kind, uint32_t thread, uint64_t address, uint64_t size)
{
	struct event event = { ++now, kind, EVENT_LATE, .thread = thread,
			       .block = { .address = address, .size = size } };
	ASSERT_OK(checkpointer_apply(&live, &event, 1));
}

/* With _i set, the old image's late event is the first that is seen of it. */
START_TEST(a_late_block_does_not_revive_the_image_before_an_exec)
{
	uint32_t old = new_process(1);
	if (!_i)
		apply(EVENT_ALLOC, old, 10, 1);
	now++;
	uint32_t second = new_process(1);
	apply(EVENT_EXEC, second, 0, 0);
	apply_late(EVENT_ALLOC, old, 20, 2);
	apply(EVENT_ALLOC, second, 30, 3);
	assert_blocks(" 30+3");
	apply(EVENT_EXEC, new_process(1), 0, 0);
	assert_blocks("");
}
END_TEST

START_TEST(a_late_unmap_spares_only_what_replaced_its_mapping)
{
	apply(EVENT_MAP, 0, 100, 40);
	apply(EVENT_MAP, 0, 110, 10);
	apply_late(EVENT_UNMAP, 0, 100, 30);
	assert_blocks(" 130+10? 110+10?");
	apply_late(EVENT_UNMAP, 0, 110, 10);
	assert_blocks(" 130+10?");
}
END_TEST

START_TEST(pruning_keeps_the_threads_of_live_blocks_and_their_ids_can_be_reused)
{
	uint32_t stays = new_process(1);
	uint32_t gone = new_process(2);
	uint32_t image = catalog_thread(&catalog, gone)->image;
	uint32_t id;
	ASSERT_OK(catalog_add(&catalog, TABLE_MAPPINGS, &(struct mapping){ .image = image }, &id));
	apply(EVENT_ALLOC, stays, 1, 10);
	apply(EVENT_ALLOC, gone, 2, 20);
	apply(EVENT_EXIT, gone, 0, 0);
	apply(EVENT_FREE, gone, 2, 0);

	/* The second sweep ends the ids' rest. */
	for (int sweep = 0; sweep < 2; sweep++) {
		struct catalog_marks marks CLEANUP(catalog_marks_deinit);
		ASSERT_OK(catalog_marks_init(&marks, &catalog));
		ASSERT_OK(checkpointer_prune(&live, &marks));
		ck_assert(marks.needed[TABLE_THREADS][stays] && !marks.needed[TABLE_THREADS][gone]);
		ASSERT_OK(catalog_sweep(&marks));
	}
	ck_assert_uint_eq(catalog_count(&catalog, TABLE_MAPPINGS), 1);

	/* The pid's next process must not take the image's next owner for its predecessor. */
	ck_assert_uint_eq(new_process(3), gone);
	ck_assert_uint_eq(catalog_thread(&catalog, gone)->image, image);
	apply(EVENT_ALLOC, gone, 3, 30);
	apply(EVENT_FORK, new_process(2), 0, 0);
	assert_blocks(" 1+10 3+30");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, pruning_keeps_the_threads_of_live_blocks_and_their_ids_can_be_reused);
	tcase_add_checked_fixture(tests, set_up, clean_up);
	tcase_add_loop_test(tests, an_image_takes_its_own_blocks_with_it, 0, 3);
	tcase_add_test(tests, a_loss_casts_doubt_on_older_blocks_of_its_source);
	tcase_add_loop_test(tests, a_late_block_does_not_revive_the_image_before_an_exec, 0, 2);
	tcase_add_test(tests, a_late_unmap_spares_only_what_replaced_its_mapping);
	tcase_add_test(tests, ranges_are_split_and_sampled_remnants_are_doubted);
}
