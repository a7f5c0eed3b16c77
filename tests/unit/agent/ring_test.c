#include <pthread.h>

#include "common/macros.h"
#include "tests/unit/agent/test_rings.h"
#include "tests/unit/support/unit.h"

enum { BLOCKS = 64, WORDS = RING_BLOCK_WORDS };

static struct test_rings rings;

static void set_up(void)
{
	test_rings_init(&rings, BLOCKS);
	ck_assert(ring_open(&rings.pool, &rings.producers[0], 0));
}

static void tear_down(void)
{
	test_rings_deinit(&rings);
}

static void write_record(uint32_t ring, size_t words)
{
	ck_assert_int_eq(test_rings_put(&rings, ring, words), RING_HAS_ROOM);
	ring_publish(&rings.producers[ring]);
}

/* Writes whole blocks until one is refused for that reason, and returns how many. */
static uint32_t fill(uint32_t ring, enum ring_room refusal)
{
	uint32_t count = 0;
	enum ring_room room;
	while ((room = test_rings_put(&rings, ring, WORDS)) == RING_HAS_ROOM)
		count++;
	ck_assert_int_eq(room, refusal);
	return count;
}

/* Returns the number of records. Check's assertions are too slow for each of them. */
static size_t drain(uint32_t ring)
{
	struct ring_consumer *consumer = &rings.consumers[ring];
	size_t count = 0;
	bool sound = ring_look(consumer);
	for (; sound && ring_backlog(consumer); count++)
		sound = test_rings_take(&rings, ring) && ring_go_on(consumer);
	if (!sound)
		ck_abort_msg("ring %u is wrong at word %llu", ring, (long long)consumer->tail);
	ring_give_back(consumer);
	return count;
}

static uint32_t count_taken_blocks(void)
{
	return __builtin_popcountll(rings.area->taken[0]);
}

START_TEST(words_are_seen_once_published)
{
	ck_assert_uint_eq(drain(0), 0);
	ck_assert_int_eq(test_rings_put(&rings, 0, 3), RING_HAS_ROOM);
	ck_assert_uint_eq(drain(0), 0);
	ring_publish(&rings.producers[0]);
	ck_assert_uint_eq(drain(0), 1);
	ck_assert_uint_eq(drain(0), 0);
}

START_TEST(ring_that_is_read_in_time_stays_in_its_block)
{
	for (int round = 0; round < 100; round++) {
		write_record(0, 701);
		write_record(0, WORDS - 701);
		ck_assert_uint_eq(drain(0), 2);
		write_record(0, 37);
		ck_assert_uint_eq(drain(0), 1);
	}
	ck_assert_uint_eq(rings.area->blocks_used, 2);
	ck_assert_ptr_null(rings.pool.segments[1]);
}

START_TEST(record_that_does_not_fit_goes_whole_into_the_next_block)
{
	write_record(0, WORDS - 2);
	write_record(0, 3);
	ck_assert(ring_look(&rings.consumers[0]));
	ck_assert_uint_eq(ring_readable(&rings.consumers[0]), WORDS - 2);
	ck_assert_uint_eq(ring_backlog(&rings.consumers[0]), WORDS + 1);
	ck_assert_uint_eq(drain(0), 2);
}

START_TEST(backlog_is_bounded_and_its_blocks_are_used_again)
{
	for (int round = 0; round < 5; round++) {
		ck_assert_uint_eq(fill(0, RING_IS_FULL), 1 + RING_FIRST_SPARE_BLOCKS);
		ck_assert_uint_eq(drain(0), 1 + RING_FIRST_SPARE_BLOCKS);
		ck_assert_uint_eq(count_taken_blocks(), 2);
	}
	ck_assert_uint_eq(rings.area->blocks_used, 2 + RING_FIRST_SPARE_BLOCKS);
}

START_TEST(consumer_sets_the_number_of_spare_blocks)
{
	rings.area->spare_blocks = 0;
	ck_assert_uint_eq(fill(0, RING_IS_FULL), 1);
	rings.area->spare_blocks = 5;
	ck_assert_uint_eq(fill(0, RING_IS_FULL), 5);
	rings.area->spare_blocks = UINT32_MAX;
	ck_assert_uint_eq(fill(0, RING_IS_CRAMPED), BLOCKS - 7);
	ck_assert_uint_eq(drain(0), BLOCKS - 1);
}

START_TEST(ring_is_cramped_until_a_segment_can_be_mapped)
{
	rings.mappable_blocks = RING_MIN_BLOCKS;
	ck_assert_uint_eq(fill(0, RING_IS_CRAMPED), RING_MIN_BLOCKS - 1);
	ck_assert(!ring_pool_provide(&rings.pool, RING_MIN_BLOCKS + 1));
	rings.mappable_blocks *= 2;
	ck_assert_uint_eq(fill(0, RING_IS_CRAMPED), RING_MIN_BLOCKS);
	ck_assert_uint_eq(drain(0), 2 * RING_MIN_BLOCKS - 1);
}

START_TEST(consumer_knows_how_cramped_the_rings_are)
{
	ck_assert_uint_eq(ring_usable_spare_blocks(rings.area, 100), 100);
	rings.mappable_blocks = 2 * RING_MIN_BLOCKS;
	uint32_t spare = fill(0, RING_IS_CRAMPED) - 1;
	ck_assert_uint_eq(ring_usable_spare_blocks(rings.area, 100), spare);
	ck_assert_uint_eq(ring_usable_spare_blocks(rings.area, 1), 1);
	rings.mappable_blocks = BLOCKS;
	write_record(0, 1);
	ck_assert_uint_eq(ring_usable_spare_blocks(rings.area, 100), 100);
}

START_TEST(last_resort_opens_when_no_other_ring_can)
{
	rings.mappable_blocks = RING_MIN_BLOCKS;
	fill(0, RING_IS_CRAMPED);
	ck_assert(!ring_open(&rings.pool, &rings.producers[2], 2));
	ck_assert_uint_eq(rings.area->rings_used, 1);
	uint32_t ring = RING_OF_LAST_RESORT;
	ck_assert(ring_open(&rings.pool, &rings.producers[ring], ring));
	for (int round = 0; round < 3; round++) {
		ck_assert_uint_eq(fill(ring, RING_IS_CRAMPED), 1);
		ck_assert_uint_eq(drain(ring), 1);
	}
	ck_assert_uint_eq(drain(0), RING_MIN_BLOCKS - 1);
}

START_TEST(ring_that_has_all_spare_blocks_holds_no_other_up)
{
	fill(0, RING_IS_FULL);
	ck_assert(ring_open(&rings.pool, &rings.producers[2], 2));
	for (int round = 0; round < 3; round++) {
		ck_assert_uint_eq(fill(2, RING_IS_FULL), 1);
		ck_assert_uint_eq(drain(2), 1);
	}
}

/* A link holds only the low 32 bits of a position. */
START_TEST(links_hold_beyond_four_billion_words)
{
	write_record(0, 1);
	drain(0);
	uint64_t start = (1ULL << 32) - WORDS * (uint64_t)_i;
	rings.producers[0].head = rings.consumers[0].head = start;
	rings.consumers[0].tail = rings.consumers[0].end = start;
	ring_give_back(&rings.consumers[0]);
	ck_assert_uint_eq(fill(0, RING_IS_FULL), 1 + RING_FIRST_SPARE_BLOCKS);
	ck_assert_uint_eq(drain(0), 1 + RING_FIRST_SPARE_BLOCKS);
}

enum damage {
	HEAD_GOES_BACK,
	HEAD_BEYOND_THE_AREA,
	HEAD_BEYOND_THE_BLOCK,
	LINK_OUT_OF_THE_AREA,
	LINK_BEHIND_THE_TAIL,
	LINK_TO_ITSELF,
	DAMAGE_COUNT
};

START_TEST(damage_is_noticed)
{
	write_record(0, 10);
	drain(0);
	struct ring_control *control = &rings.area->rings[0];
	union ring_link *link = &rings.area->blocks[control->first_block].link;
	const uint64_t heads[DAMAGE_COUNT] = { [HEAD_GOES_BACK] = 9,
					       [HEAD_BEYOND_THE_AREA] = UINT64_MAX,
					       [HEAD_BEYOND_THE_BLOCK] = 10 + WORDS + 1 };
	control->head = heads[_i] ?: 20;
	if (!heads[_i]) {
		link->is_set = true;
		link->position = _i == LINK_BEHIND_THE_TAIL ? 9 : 10;
		link->block = _i == LINK_OUT_OF_THE_AREA ? BLOCKS : control->first_block;
	}
	if (_i == LINK_BEHIND_THE_TAIL)
		control->head += WORDS;
	ck_assert(!ring_look(&rings.consumers[0]));
}

START_TEST(first_block_out_of_the_area_is_noticed)
{
	write_record(0, 1);
	rings.area->rings[0].first_block = BLOCKS;
	ck_assert(!ring_look(&rings.consumers[0]));
}

START_TEST(overwritten_positions_leave_no_producer_waiting)
{
	rings.area->spare_blocks = 0;
	write_record(0, WORDS);
	rings.area->rings[0].head = 0;
	rings.area->rings_used = 0;
	ck_assert_int_eq(test_rings_put(&rings, 0, 1), RING_IS_FULL);
	ck_assert_uint_eq(rings.area->rings_used, 1);
	ck_assert_uint_eq(drain(0), 1);

	rings.area->rings[0].tail = 0;
	ck_assert_int_eq(test_rings_put(&rings, 0, 1), RING_IS_FULL);
	ck_assert(ring_look(&rings.consumers[0]));
	ck_assert_int_eq(test_rings_put(&rings, 0, 1), RING_HAS_ROOM);
}

START_TEST(wakeup_voids_the_tickets_that_are_out)
{
	struct wakeup wakeup = { UINT32_MAX - 1 };
	ck_assert(!wakeup_is_awaited(&wakeup) && !wakeup_void_tickets(&wakeup));
	uint32_t ticket = wakeup_take_ticket(&wakeup);
	ck_assert(wakeup_is_awaited(&wakeup));
	ck_assert_uint_eq(wakeup_take_ticket(&wakeup), ticket);
	ck_assert(wakeup_void_tickets(&wakeup));
	ck_assert(!wakeup_is_awaited(&wakeup));
	ck_assert_uint_ne(wakeup_take_ticket(&wakeup), ticket);
}

enum { RECORDS = 100000 };

static struct wakeup has_words;

/* With no timeout, a lost wake-up hangs the test. */
static void sleep_for_good(struct wakeup *wakeup, uint32_t ticket)
{
	SYSTEM_CALL(futex, &wakeup->word, FUTEX_WAIT, ticket);
}

static void *produce(void *argument)
{
	struct ring_producer *producer = argument;
	uint32_t ring = producer - rings.producers;
	uint64_t seed = ring;
	for (int record = 0; record < RECORDS; record++) {
		size_t words = 1 + next_random(&seed) % (record % 500 ? 5 : WORDS);
		while (test_rings_put(&rings, ring, words) != RING_HAS_ROOM) {
			uint32_t ticket = wakeup_take_ticket(&rings.area->has_room);
			wakeup_wake(&has_words, 1);
			if (ring_make_room(&rings.pool, producer, words) != RING_HAS_ROOM)
				sleep_for_good(&rings.area->has_room, ticket);
		}
		ring_publish(producer);
	}
	wakeup_wake(&has_words, 1);
	return NULL;
}

START_TEST(threads_lose_no_word_and_no_wakeup)
{
	rings.area->spare_blocks = _i * _i * 5;
	pthread_t threads[TEST_RINGS];
	for (uint32_t ring = 0; ring < TEST_RINGS; ring++) {
		struct ring_producer *producer = &rings.producers[ring];
		ck_assert(!ring || ring_open(&rings.pool, producer, ring));
		ck_assert_int_eq(pthread_create(&threads[ring], NULL, produce, producer), 0);
	}
	for (size_t left = (size_t)TEST_RINGS * RECORDS; left;) {
		uint32_t ticket = wakeup_take_ticket(&has_words);
		size_t count = 0;
		for (uint32_t ring = 0; ring < TEST_RINGS; ring++)
			count += drain(ring);
		left -= count;
		if (count)
			ring_wake_producers(rings.area);
		else
			sleep_for_good(&has_words, ticket);
	}
	for (uint32_t ring = 0; ring < TEST_RINGS; ring++) {
		pthread_join(threads[ring], NULL);
		ck_assert_uint_eq(rings.consumers[ring].tail, rings.producers[ring].head);
	}
	ck_assert_uint_eq(count_taken_blocks(), TEST_RINGS);
	ck_assert_uint_le(rings.area->blocks_used, TEST_RINGS + rings.area->spare_blocks);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, words_are_seen_once_published);
	tcase_add_test(tests, ring_that_is_read_in_time_stays_in_its_block);
	tcase_add_test(tests, record_that_does_not_fit_goes_whole_into_the_next_block);
	tcase_add_test(tests, backlog_is_bounded_and_its_blocks_are_used_again);
	tcase_add_test(tests, consumer_sets_the_number_of_spare_blocks);
	tcase_add_test(tests, ring_is_cramped_until_a_segment_can_be_mapped);
	tcase_add_test(tests, consumer_knows_how_cramped_the_rings_are);
	tcase_add_test(tests, last_resort_opens_when_no_other_ring_can);
	tcase_add_test(tests, ring_that_has_all_spare_blocks_holds_no_other_up);
	tcase_add_loop_test(tests, links_hold_beyond_four_billion_words, 0, 3);
	tcase_add_loop_test(tests, damage_is_noticed, 0, DAMAGE_COUNT);
	tcase_add_test(tests, first_block_out_of_the_area_is_noticed);
	tcase_add_test(tests, overwritten_positions_leave_no_producer_waiting);
	tcase_add_test(tests, wakeup_voids_the_tickets_that_are_out);
	tcase_add_loop_test(tests, threads_lose_no_word_and_no_wakeup, 0, 3);
}
