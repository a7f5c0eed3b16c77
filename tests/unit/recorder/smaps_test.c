#include "recorder/sources/regions/smaps.h"

#include <inttypes.h>

#include "common/buffer.h"
#include "common/units.h"
#include "tests/unit/support/unit.h"

#define BASE (UINT64_C(1) << 40)
#define PAGE (4 * KIB)

static void put_area(struct buffer *text, uint64_t start, uint64_t size, const char *permissions,
		     const char *name, uint64_t resident_kib, const char *flags)
{
	buffer_printf(text,
		      "%" PRIx64 "-%" PRIx64 " %s 00000000 00:00 0     %s\nRss:  %" PRIu64
		      " kB\nPss:  %" PRIu64 " kB\nPss_Dirty:  7 kB\nAnonymous:  %" PRIu64
		      " kB\nVmFlags: rd %s \n",
		      start, start + size, permissions, name, resident_kib, resident_kib / 2,
		      *name == '/' ? 0 : resident_kib, flags);
}

static void parse(const struct buffer *text, region_records *records)
{
	FILE *file AUTO_FCLOSE = fmemopen(text->bytes, text->size, "r");
	ASSERT_OK(smaps_parse(file, 3, records));
	const struct event *end = &records->items[records->count - 1];
	ck_assert(records->items->region_kind == REGION_BEGIN && records->items->region.size == 3);
	ck_assert(end->region_kind == REGION_END && end->region.size == records->count - 2);
}

static void expect(const struct event *record, enum region_kind kind, uint64_t address,
		   uint64_t resident_kib)
{
	ck_assert_int_eq(record->region_kind, kind);
	ck_assert_uint_eq(record->region.address, address);
	ck_assert_uint_eq(record->region.resident_kib, resident_kib);
	ck_assert_uint_eq(record->region.proportional_kib,
			  kind == REGION_END ? resident_kib : resident_kib / 2);
}

START_TEST(each_area_gets_its_kind_and_reels_own_are_left_out)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	region_records records CLEANUP(vector_deinit) = { 0 };
	put_area(&text, PAGE, PAGE, "r-xp", "/opt/my [heap]", 4, "");
	put_area(&text, MIB, MIB, "rw-p", "[heap]", 8, "");
	/* The arena has merged with a page below it. */
	put_area(&text, BASE - PAGE, MIB + PAGE, "rw-p", "", 16, "nr");
	put_area(&text, BASE + MIB, 63 * MIB, "---p", "", 0, "nr");
	/* Go's heap looks the same but for the flag. */
	put_area(&text, 2 * BASE, MIB, "rw-p", "[anon: Go: heap]", 32, "");
	put_area(&text, 2 * BASE + MIB, 63 * MIB, "---p", "", 0, "");
	put_area(&text, 3 * BASE, MIB, "rw-s", "/memfd:reel-heap (deleted)", 1000, "");
	put_area(&text, 4 * BASE, MIB, "rw-s", "/dev/zero (deleted)", 64, "");
	put_area(&text, 5 * BASE, MIB, "rw-s", "/var/data", 128, "");
	put_area(&text, 6 * BASE, MIB, "rw-p", "[stack]", 256, "");
	parse(&text, &records);
	ck_assert_uint_eq(records.count, 8);
	expect(&records.items[1], REGION_BREAK, MIB, 8);
	expect(&records.items[2], REGION_ARENA, BASE - PAGE, 16);
	expect(&records.items[3], REGION_ANONYMOUS, 2 * BASE, 32);
	expect(&records.items[4], REGION_STACKS, 0, 256);
	expect(&records.items[5], REGION_FILE, 0, 4 + 128);
	expect(&records.items[6], REGION_SHARED, 0, 64);
	expect(&records.items[7], REGION_END, 0, 8 + 16 + 32 + 256);
}
END_TEST

START_TEST(neighbouring_stacks_are_one_record_unless_one_is_deep)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	region_records records CLEANUP(vector_deinit) = { 0 };
	for (uint64_t index = 0; index < 2000; index++) {
		put_area(&text, BASE + index * MIB, PAGE, "---p", "", 0, "");
		put_area(&text, BASE + index * MIB + PAGE, MIB - PAGE, "rw-p", "",
			 index == 500 ? 800 : 8, "");
	}
	parse(&text, &records);
	ck_assert_uint_eq(records.count, 5);
	expect(&records.items[1], REGION_STACKS, BASE, 4000);
	expect(&records.items[2], REGION_STACKS, BASE + 500 * MIB, 800);
	expect(&records.items[3], REGION_STACKS, BASE + 501 * MIB, 11992);
	ck_assert_uint_eq(records.items[3].region.size, 1499 * MIB);
}
END_TEST

START_TEST(beyond_the_cap_the_emptiest_regions_are_added_up)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	region_records records CLEANUP(vector_deinit) = { 0 };
	for (uint64_t index = 0; index < 2 * MOST_EXTENTS; index++)
		put_area(&text, BASE + index * 2 * MIB, MIB, "rw-p", "", index % 2 ? 400 : 4, "");
	parse(&text, &records);
	ck_assert_uint_eq(records.count, MOST_EXTENTS + 3);
	for (uint64_t index = 0; index < MOST_EXTENTS; index++)
		expect(&records.items[1 + index], REGION_ANONYMOUS, BASE + (4 * index + 2) * MIB,
		       400);
	expect(&records.items[1 + MOST_EXTENTS], REGION_ANONYMOUS, 0, UINT64_C(4) * MOST_EXTENTS);
}
END_TEST

START_TEST(an_area_that_is_listed_again_counts_once_at_its_new_size)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	region_records records CLEANUP(vector_deinit) = { 0 };
	put_area(&text, BASE, MIB, "rw-p", "[heap]", 800, "");
	put_area(&text, BASE, 2 * MIB, "rw-p", "[heap]", 1600, "");
	parse(&text, &records);
	ck_assert_uint_eq(records.count, 3);
	expect(&records.items[1], REGION_BREAK, BASE, 1600);
	expect(&records.items[2], REGION_END, 0, 1600);
}
END_TEST

START_TEST(large_files_keep_their_addresses_and_written_ones_are_anonymous)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	region_records records CLEANUP(vector_deinit) = { 0 };
	put_area(&text, BASE, 8 * MIB, "r--p", "/var/read", 2048, "");
	put_area(&text, 2 * BASE, 8 * MIB, "rw-s", "/SYSV00000000 (deleted)", 1024, "");
	buffer_printf(&text,
		      "%" PRIx64 "-%" PRIx64 " rw-p 00000000 08:01 12 /var/written\n"
		      "Rss: 4096 kB\nPss: 2048 kB\nAnonymous: 3072 kB\n",
		      3 * BASE, 3 * BASE + 8 * MIB);
	parse(&text, &records);
	ck_assert_uint_eq(records.count, 6);
	expect(&records.items[1], REGION_FILE, BASE, 2048);
	expect(&records.items[2], REGION_SHARED, 2 * BASE, 1024);
	expect(&records.items[3], REGION_ANONYMOUS, 3 * BASE, 3072);
	expect(&records.items[4], REGION_FILE, 0, 1024);
	expect(&records.items[5], REGION_END, 0, 3072);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, each_area_gets_its_kind_and_reels_own_are_left_out);
	tcase_add_test(tests, neighbouring_stacks_are_one_record_unless_one_is_deep);
	tcase_add_test(tests, beyond_the_cap_the_emptiest_regions_are_added_up);
	tcase_add_test(tests, an_area_that_is_listed_again_counts_once_at_its_new_size);
	tcase_add_test(tests, large_files_keep_their_addresses_and_written_ones_are_anonymous);
}
