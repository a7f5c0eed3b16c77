#include "common/hash.h"
#include "common/sort.h"
#include "tests/unit/support/unit.h"

struct item {
	uint64_t wide;
	uint32_t narrow;
	uint32_t position;
};

static int compare_items(const void *left_item, const void *right_item)
{
	const struct item *left = left_item;
	const struct item *right = right_item;
	return COMPARE(left->wide, right->wide)
		       ?: COMPARE(left->narrow, right->narrow)
		       ?: COMPARE(left->position, right->position);
}

/* They leave no digit to sort by, an odd or an even number, and digits between them to skip. */
static const uint64_t masks[] = { 0, 3, 0x101, 0x80000001, 0xff00000000010001, UINT64_MAX };

START_TEST(two_sorts_agree_with_qsort_and_keep_equal_items_in_order)
{
	enum { MOST = 3000 };
	static struct item items[MOST];
	static struct item expected[MOST];
	for (uint32_t count = 0; count <= MOST; count = count * 3 + 1) {
		for (uint32_t index = 0; index < count; index++)
			items[index] = expected[index] =
				(struct item){ hash_integer(index + 1) & masks[_i],
					       hash_integer(index + MOST) & masks[_i], index };
		qsort(expected, count, sizeof(*expected), compare_items);
		ASSERT_OK(SORT_BY_MEMBER(items, count, narrow));
		ASSERT_OK(SORT_BY_MEMBER(items, count, wide));
		ck_assert_mem_eq(items, expected, count * sizeof(*items));
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, two_sorts_agree_with_qsort_and_keep_equal_items_in_order, 0,
			    ARRAY_LENGTH(masks));
}
