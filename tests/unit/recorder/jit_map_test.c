#include <sys/stat.h>
#include <sys/time.h>

#include "common/units.h"
#include "recorder/stacks/jit_map.h"
#include "recorder/system/clock.h"
#include "tests/unit/support/unit.h"

static char path[64];

static void name_file(void)
{
	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());
	unlink(path);
}

static void append(const char *text)
{
	FILE *file AUTO_FCLOSE = fopen(path, "a");
	ck_assert(file && fputs(text, file) >= 0);
}

static const char *name_at(struct jit_map *map, uint64_t address)
{
	if (!map->not_after) {
		map->not_before = clock_now() - SECOND;
		map->not_after = UINT64_MAX;
	}
	jit_map_locate(map, getpid());
	bool has_changed;
	ASSERT_OK(jit_map_update(map, &has_changed));
	const struct jit_function *function = jit_map_find(map, address);
	return function ? function->name : "";
}

START_TEST(later_lines_replace_earlier_ones_as_the_file_grows)
{
	struct jit_map map CLEANUP(jit_map_deinit) = { 0 };
	name_file();
	append("1000 100 first one\nnonsense\n0x1100 0x80 second\r\n2000 10 unfin");
	ck_assert_str_eq(name_at(&map, 0x10ff), "first one");
	ck_assert_str_eq(name_at(&map, 0x1100), "second");
	ck_assert_str_eq(name_at(&map, 0x1180), "");
	ck_assert_str_eq(name_at(&map, 0x2000), "");

	/* This is what a look in the middle of an append finds. */
	struct timeval earlier = { time(NULL), 0 };
	ck_assert_int_eq(utimes(path, (struct timeval[]){ earlier, earlier }), 0);
	ck_assert_str_eq(name_at(&map, 0x1100), "second");
	ck_assert(!map.is_snapshot);

	append("ished\n10f0 20 over both\n");
	unlink(path);
	ck_assert_str_eq(name_at(&map, 0x2000), "unfinished");
	ck_assert_str_eq(name_at(&map, 0x1100), "over both");
	ck_assert_str_eq(name_at(&map, 0x1000), "");
}
END_TEST

START_TEST(a_file_left_by_an_earlier_process_is_ignored)
{
	struct jit_map map CLEANUP(jit_map_deinit) = { 0 };
	name_file();
	append("1000 100 stale\n");
	ck_assert_int_eq(utimes(path, (struct timeval[]){ { 1, 0 }, { 1, 0 } }), 0);
	ck_assert_str_eq(name_at(&map, 0x1000), "");
	append("2000 100 own\n");
	unlink(path);
	ck_assert_str_eq(name_at(&map, 0x2000), "own");
	ck_assert_str_eq(name_at(&map, 0x1000), "");
}
END_TEST

START_TEST(a_file_of_a_later_process_is_ignored)
{
	struct jit_map map CLEANUP(jit_map_deinit) = { .not_after = clock_now() - SECOND };
	name_file();
	append("1000 100 successor\n");
	const char *name = name_at(&map, 0x1000);
	unlink(path);
	ck_assert_str_eq(name, "");
}
END_TEST

START_TEST(a_rewritten_file_replaces_all)
{
	struct jit_map map CLEANUP(jit_map_deinit) = { 0 };
	name_file();
	append("1000 100 first\n2000 100 gone\n");
	uint64_t before = clock_now() - SECOND / 10;
	ck_assert_str_eq(name_at(&map, 0x1000), "first");
	ck_assert(!map.is_snapshot);

	if (_i)
		unlink(path);
	else
		ck_assert_int_eq(truncate(path, 0), 0);
	append("1000 100 second\n3000 100 which makes it longer\n");
	ck_assert_str_eq(name_at(&map, 0x1000), "second");
	unlink(path);
	ck_assert_str_eq(name_at(&map, 0x2000), "");
	ck_assert(map.is_snapshot);
	ck_assert_str_eq(jit_map_find_former(&map, 0x1000, before)->function.name, "first");
	ck_assert_ptr_null(jit_map_find_former(&map, 0x1000, clock_now()));
}
END_TEST

START_TEST(a_pipe_in_its_place_is_not_opened)
{
	struct jit_map map CLEANUP(jit_map_deinit) = { 0 };
	name_file();
	ck_assert_int_eq(mkfifo(path, 0600), 0);
	const char *name = name_at(&map, 0x1000);
	unlink(path);
	ck_assert_str_eq(name, "");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, later_lines_replace_earlier_ones_as_the_file_grows);
	tcase_add_test(tests, a_file_left_by_an_earlier_process_is_ignored);
	tcase_add_test(tests, a_file_of_a_later_process_is_ignored);
	tcase_add_loop_test(tests, a_rewritten_file_replaces_all, 0, 2);
	tcase_add_test(tests, a_pipe_in_its_place_is_not_opened);
}
