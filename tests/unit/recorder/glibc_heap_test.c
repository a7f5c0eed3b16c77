#include "recorder/sources/scan/glibc/heap.h"
#include "tests/unit/support/unit.h"

START_TEST(a_block_reaches_into_the_next_header)
{
	ck_assert_uint_eq(glibc_usable_size(0), 24);
	ck_assert_uint_eq(glibc_usable_size(24), 24);
	ck_assert_uint_eq(glibc_usable_size(25), 40);
	ck_assert_uint_eq(glibc_usable_size(4096), 4104);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, a_block_reaches_into_the_next_header);
}
