#include "recorder/pipeline/order.h"
#include "tests/unit/support/unit.h"

enum { START = 1000 };

/* The tests number their events in `stack`. */
static VECTOR(struct event) taken;
static struct order order;

static struct error *take(void *refuses, const struct event *events, size_t count)
{
	ck_assert_uint_le(count, ORDER_BATCH_SIZE);
	for (size_t index = 0; index < count; index++) {
		struct event event = events[index];
		if (event.kind == EVENT_COUNTERS)
			event.label = event.counters.readings[1].value;
		TRY(VECTOR_PUSH(&taken, event));
	}
	return refuses ? error_create("the disk is full") : NULL;
}

static void set_up(void)
{
	order = (struct order){ .start_time = START, .consumer = { take, NULL } };
}

static void tear_down(void)
{
	order_deinit(&order);
	vector_deinit(&taken);
}

static void add(uint64_t time, uint32_t number)
{
	ASSERT_OK(order_add(&order, &(struct event){ .time = START + time, .stack = number }));
}

static void add_in_turn(uint64_t time, uint32_t number)
{
	struct event *event = NULL;
	ASSERT_OK(order_add_in_turn(&order, START + time, &event));
	ck_assert_ptr_nonnull(event);
	event->stack = number;
}

static void assert_taken(size_t index, uint64_t time, uint32_t number, unsigned flags)
{
	ck_assert_uint_lt(index, taken.count);
	ck_assert_uint_eq(taken.items[index].time, time);
	ck_assert_uint_eq(taken.items[index].stack, number);
	ck_assert_uint_eq(taken.items[index].flags, flags);
}

START_TEST(events_go_out_by_their_stamps_and_then_by_their_arrival)
{
	add(30, 1);
	add(10, 2);
	add(20, 3);
	add(10, 4);
	ASSERT_OK(order_release(&order, START + 20));
	ck_assert_uint_eq(taken.count, 3);
	assert_taken(0, 10, 2, 0);
	assert_taken(1, 10, 4, 0);
	assert_taken(2, 20, 3, 0);
}
END_TEST

START_TEST(the_fast_way_lets_what_is_due_go_first)
{
	add(10, 1);
	add(20, 2);
	add(21, 4);
	add_in_turn(20, 3);
	ASSERT_OK(order_release(&order, UINT64_MAX));
	ck_assert_uint_eq(taken.count, 4);
	assert_taken(0, 10, 1, 0);
	assert_taken(1, 20, 2, 0);
	assert_taken(2, 20, 3, 0);
	assert_taken(3, 21, 4, 0);
}
END_TEST

START_TEST(only_the_slow_way_flags_an_overtaken_event_as_late)
{
	add_in_turn(50, 1);
	add(40, 2);
	add_in_turn(45, 3);
	ASSERT_OK(order_release(&order, UINT64_MAX));
	assert_taken(1, 50, 2, EVENT_LATE);
	assert_taken(2, 50, 3, 0);
}
END_TEST

START_TEST(both_ways_mixed_over_many_batches_lose_and_repeat_nothing)
{
	enum { COUNT = 20 * ORDER_BATCH_SIZE };

	/* Long runs of either way, so that each meets the end of a batch. */
	static bool waits[COUNT];
	uint64_t random = _i;
	for (size_t time = 1; time < COUNT; time++)
		waits[time] = waits[time - 1] ^ (next_random(&random) % (1U << _i) == 0);
	for (uint32_t time = COUNT; time--;) {
		if (waits[time])
			add(time, time);
	}
	for (uint32_t time = 0; time < COUNT; time++) {
		if (!waits[time])
			add_in_turn(time, time);
	}
	ASSERT_OK(order_release(&order, UINT64_MAX));
	ck_assert_uint_eq(taken.count, COUNT);
	size_t right = 0;
	while (right < COUNT && taken.items[right].time == right &&
	       taken.items[right].stack == right && !taken.items[right].flags)
		right++;
	ck_assert_uint_eq(right, COUNT);
}
END_TEST

START_TEST(readings_are_copied_and_spans_count_from_the_start)
{
	struct counter_reading readings[] = { { .value = 5 }, { .value = 7 } };
	ASSERT_OK(order_add(&order, &(struct event){ .time = START + 1,
						     .kind = EVENT_COUNTERS,
						     .counters = { readings, .present = 3 } }));
	ASSERT_OK(order_add(
		&order,
		&(struct event){ .time = START + 9, .kind = EVENT_GAP, .span.from = START + 4 }));
	readings[1].value = 0;
	add_in_turn(10, 0);
	ASSERT_OK(order_release(&order, UINT64_MAX));
	ck_assert_uint_eq(taken.items[0].label, 7);
	ck_assert_uint_eq(taken.items[1].span.from, 4);
}
END_TEST

START_TEST(the_fast_way_passes_on_the_consumers_failure)
{
	order.consumer.context = &order;
	for (uint32_t time = 0; time < ORDER_BATCH_SIZE; time++)
		add_in_turn(time, time);
	struct event *event;
	ASSERT_FAILS(order_add_in_turn(&order, UINT64_MAX, &event), "the disk is full");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, events_go_out_by_their_stamps_and_then_by_their_arrival);
	tcase_add_test(tests, the_fast_way_lets_what_is_due_go_first);
	tcase_add_test(tests, only_the_slow_way_flags_an_overtaken_event_as_late);
	tcase_add_loop_test(tests, both_ways_mixed_over_many_batches_lose_and_repeat_nothing, 1,
			    11);
	tcase_add_test(tests, readings_are_copied_and_spans_count_from_the_start);
	tcase_add_test(tests, the_fast_way_passes_on_the_consumers_failure);
}
