#include "recorder/pipeline/pipeline.h"
#include "tests/unit/support/unit.h"

static struct pipeline pipeline;
static VECTOR(struct event) taken;
static size_t announced;

static struct error *take(void *context, const struct event *events, size_t count)
{
	(void)context;
	for (size_t index = 0; index < count; index++)
		TRY(VECTOR_PUSH(&taken, events[index]));
	return NULL;
}

static void announce(const char *text)
{
	(void)text;
	announced++;
}

static void set_up(void)
{
	pipeline = (struct pipeline){ .order = { .start_time = 1000, .consumer = { take, NULL } } };
	announced = 0;
	ASSERT_OK(catalog_init(&pipeline.catalog));
}

static void tear_down(void)
{
	pipeline_deinit(&pipeline);
	vector_deinit(&taken);
}

START_TEST(every_warning_is_recorded_and_only_the_first_different_ones_are_announced)
{
	pipeline.on_warning = announce;
	for (int index = 0; index < 60; index++) {
		ASSERT_OK(
			pipeline_warn(&pipeline, SOURCE_CPU, EVERY_PROCESS, "text %d", index / 2));
		ck_assert_uint_eq(announced, MIN(index / 2 + 1, 20));
	}
	ASSERT_OK(order_release(&pipeline.order, UINT64_MAX));
	ck_assert_uint_eq(taken.count, 60);
	ck_assert_str_eq(catalog_string(&pipeline.catalog, taken.items[59].label), "text 29");
}

START_TEST(a_warning_is_listed_without_a_listener)
{
	ASSERT_OK(pipeline_warn(&pipeline, SOURCE_CPU, EVERY_PROCESS, "unheard"));
	ck_assert_uint_eq(pipeline.warnings.count, 1);
	MAP_FOR_EACH(entry, &pipeline.warnings)
		ck_assert_str_eq(catalog_string(&pipeline.catalog, entry->key), "unheard");
}

START_TEST(gaps_and_loss_are_totalled_and_go_out_with_their_spans)
{
	ASSERT_OK(pipeline_add_loss(&pipeline, SOURCE_HEAP, 7, 1100, 1400, 5, ""));
	ASSERT_OK(pipeline_add_gap(&pipeline, SOURCE_CPU, EVERY_PROCESS, 1200, 1300, "why"));
	ASSERT_OK(pipeline_add_loss(&pipeline, SOURCE_HEAP, 7, 1400, 1500, 6, ""));
	ASSERT_OK(order_release(&pipeline.order, UINT64_MAX));
	ck_assert_uint_eq(pipeline.lost, 11);
	ck_assert_uint_eq(pipeline.gaps, 1);

	ck_assert_uint_eq(taken.count, 3);
	const struct event *gap = &taken.items[0];
	const struct event *loss = &taken.items[1];
	ck_assert(gap->kind == EVENT_GAP && gap->sources == SOURCE_CPU && !gap->thread);
	ck_assert(gap->span.from == 200 && gap->time == 300);
	ck_assert(loss->kind == EVENT_LOSS && loss->sources == SOURCE_HEAP && loss->thread == 7);
	ck_assert(loss->span.from == 100 && loss->time == 400 && loss->span.count == 5);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests,
		       every_warning_is_recorded_and_only_the_first_different_ones_are_announced);
	tcase_add_test(tests, a_warning_is_listed_without_a_listener);
	tcase_add_test(tests, gaps_and_loss_are_totalled_and_go_out_with_their_spans);
}
