#include "common/intern.h"
#include "tests/unit/support/unit.h"

/* Enough for about ten pairs of keys to share a 32-bit hash. */
enum { COUNT = 300000 };

START_TEST(equal_keys_get_one_row_and_the_first_stays)
{
	struct row {
		uint32_t key;
		uint32_t round;
	};
	struct intern_table table CLEANUP(intern_table_deinit);
	intern_table_init(&table, sizeof(struct row), sizeof(uint32_t));
	for (uint32_t step = 0; step < 2 * COUNT; step++) {
		uint32_t id;
		ASSERT_OK(intern_table_add(&table, &(struct row){ step % COUNT * 7, step / COUNT },
					   &id));
		const struct row *row = intern_table_row(&table, id);
		if (id != step % COUNT || row->key != id * 7 || row->round)
			ck_abort_msg("wrong at step %u", step);
	}
	ck_assert_uint_eq(table.count, COUNT);
}
END_TEST

START_TEST(rows_under_parents_of_any_size_get_one_id_each)
{
	enum { PARENTS = 40 };
	struct intern_table table CLEANUP(intern_table_deinit);
	intern_table_init(&table, 2 * sizeof(uint32_t), 2 * sizeof(uint32_t));
	for (int round = 0; round < 2; round++) {
		uint32_t expected = 0;
		for (uint32_t child = 0; child < PARENTS; child++) {
			for (uint32_t parent = child, id; parent < PARENTS; parent++) {
				ASSERT_OK(intern_table_add_under(
					&table, parent, (uint32_t[]){ parent, child }, &id));
				ck_assert_uint_eq(id, expected++);
			}
		}
		ck_assert_uint_eq(table.count, expected);
	}
}
END_TEST

START_TEST(equal_strings_get_one_id)
{
	struct string_table table CLEANUP(string_table_deinit) = { 0 };
	for (uint32_t step = 0; step < 2 * COUNT; step++) {
		char text[16];
		uint32_t id;
		snprintf(text, sizeof(text), "%u", step % COUNT);
		ASSERT_OK(string_table_add(&table, text, sizeof(text), &id));
		if (id != step % COUNT || strcmp(table.strings.items[id], text) != 0)
			ck_abort_msg("wrong at step %u", step);
	}
}
END_TEST

START_TEST(a_string_ends_at_its_length_or_its_terminator)
{
	static const char unterminated[] = { 'a', 'b', 'c' };
	struct string_table table CLEANUP(string_table_deinit) = { 0 };
	uint32_t ids[3];
	ASSERT_OK(string_table_add(&table, unterminated, 3, &ids[0]));
	ASSERT_OK(string_table_add(&table, unterminated, 2, &ids[1]));
	ASSERT_OK(string_table_add(&table, "ab\0c", 4, &ids[2]));
	ck_assert(ids[0] == 0 && ids[1] == 1 && ids[2] == 1);
	ck_assert_str_eq(table.strings.items[1], "ab");
}
END_TEST

START_TEST(dropped_rows_make_room_and_kept_ones_stay_findable)
{
	enum { ROWS = 1000 };
	struct intern_table table CLEANUP(intern_table_deinit);
	intern_table_init(&table, sizeof(uint32_t), sizeof(uint32_t));
	bool keep[ROWS];
	uint32_t id;
	for (uint32_t key = 0; key < ROWS; key++) {
		ASSERT_OK(intern_table_add(&table, &key, &id));
		keep[id] = key % 2;
	}
	for (uint32_t round = 1; round < 5; round++) {
		ASSERT_OK(intern_table_retain(&table, keep));
		ASSERT_OK(intern_table_retain(&table, keep));
		ck_assert_uint_eq(intern_table_used(&table), ROWS / 2);
		for (uint32_t step = 0; step < ROWS; step++) {
			uint32_t key = step % 2 ? step : step + round * ROWS;
			ASSERT_OK(intern_table_add(&table, &key, &id));
			ck_assert(step % 2 ? id == key : !keep[id]);
			ck_assert_uint_eq(*(uint32_t *)intern_table_row(&table, id), key);
		}
		ck_assert_uint_eq(table.count, ROWS);
	}
}
END_TEST

START_TEST(only_strings_that_nobody_added_for_good_are_dropped)
{
	struct string_table table CLEANUP(string_table_deinit) = { 0 };
	uint32_t id;
	ASSERT_OK(string_table_add(&table, "before", 9, &id));
	static const char *const texts[] = { "before", "after", "kept", "gone" };
	for (size_t index = 0; index < ARRAY_LENGTH(texts); index++)
		ASSERT_OK(string_table_add_passing(&table, texts[index], 9, &id));
	ASSERT_OK(string_table_add(&table, "after", 9, &id));
	ASSERT_OK(string_table_retain(&table, (bool[]){ false, false, true, false }));
	ck_assert_str_eq(table.strings.items[2], "kept");
	ck_assert_ptr_null(table.strings.items[3]);

	ASSERT_OK(string_table_retain(&table, (bool[4]){ false }));
	ASSERT_OK(string_table_add(&table, "new", 9, &id));
	ck_assert_uint_eq(id, 3);
	ASSERT_OK(string_table_retain(&table, (bool[4]){ false }));
	for (id = 0; id < 4; id++)
		ck_assert_int_eq(table.strings.items[id] == NULL, id == 2);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, dropped_rows_make_room_and_kept_ones_stay_findable);
	tcase_add_test(tests, only_strings_that_nobody_added_for_good_are_dropped);
	tcase_add_test(tests, equal_keys_get_one_row_and_the_first_stays);
	tcase_add_test(tests, rows_under_parents_of_any_size_get_one_id_each);
	tcase_add_test(tests, equal_strings_get_one_id);
	tcase_add_test(tests, a_string_ends_at_its_length_or_its_terminator);
}
