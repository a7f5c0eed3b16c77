/* These tests use a small hash map of the real kernel's, and so need CAP_BPF. */
#include <bpf/bpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "recorder/stacks/kernel_rules.h"
#include "recorder/system/clock.h"
#include "tests/unit/support/unit.h"

/* The map is larger than one batch of deletions. */
enum { CAPACITY = 3000, EPOCH = 7, CODE = 0x10000, OTHER_CODE = 0x80000, EXIT_SKIPPED = 77 };

static struct wire_totals totals;
static struct core core = { .totals = &totals };
static struct kernel_rules first, second;

static int create_map(void)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	return bpf_map_create(BPF_MAP_TYPE_HASH, "test_rules", sizeof(struct wire_rule_key),
			      sizeof(struct unwind_rule), CAPACITY, &options);
}

static bool is_in_map(uint32_t pid, uint64_t address)
{
	struct wire_rule_key key = { address, pid, EPOCH };
	struct unwind_rule rule;
	return bpf_map_lookup_elem(core.rules, &key, &rule) == 0;
}

/* Does what the recorder does for a record whose walk lacked the rule for this address. */
static void miss(struct kernel_rules *rules, uint32_t pid, uint64_t address)
{
	struct unwind_rule rule = { .kind = UNWIND_OUTERMOST };
	ck_assert(kernel_rules_enter_epoch(rules, &core, pid, EPOCH));
	if (!kernel_rules_find(rules, address, &rule))
		ASSERT_OK(kernel_rules_supply(rules, address, rule));
}

static void fill_map_for_first(void)
{
	totals = (struct wire_totals){ 0 };
	first = second = (struct kernel_rules){ 0 };
	core.rules = create_map();
	for (uint64_t address = CODE; address < CODE + CAPACITY; address++)
		miss(&first, 1, address);
	ck_assert(is_in_map(1, CODE) && is_in_map(1, CODE + CAPACITY - 1));
}

static void clean_up(void)
{
	kernel_rules_deinit(&first);
	kernel_rules_deinit(&second);
	close(core.rules);
}

START_TEST(a_process_without_rules_gets_them_though_the_map_is_full)
{
	miss(&second, 2, CODE);
	ck_assert(is_in_map(2, CODE));
}
END_TEST

START_TEST(a_process_gets_back_the_rules_that_made_room_for_another)
{
	miss(&second, 2, CODE);
	for (uint64_t address = CODE; address < CODE + CAPACITY; address++)
		ck_assert(!is_in_map(1, address));
	miss(&first, 1, CODE);
	ck_assert(is_in_map(1, CODE) && is_in_map(2, CODE));
}
END_TEST

START_TEST(no_copy_of_a_rule_outlives_its_code_after_the_map_was_full)
{
	uint64_t before = totals.rule_withdrawals;
	miss(&first, 1, OTHER_CODE);
	ASSERT_OK(kernel_rules_withdraw(&first, CODE, CODE + CAPACITY, clock_now()));
	ck_assert_uint_ne(totals.rule_withdrawals, before);
}
END_TEST

START_TEST(no_copy_of_a_rule_outlives_its_image)
{
	uint64_t before = totals.rule_withdrawals;
	kernel_rules_deinit(&first);
	ck_assert(!is_in_map(1, CODE));
	ck_assert_uint_ne(totals.rule_withdrawals, before);
}
END_TEST

/* The map overflows, at either process's miss, before the recorder hears of the new code. */
START_TEST(steps_through_replaced_code_are_stale_though_their_rules_made_room)
{
	uint64_t replaced_at = clock_now();
	uint64_t walked_at = clock_now();
	if (_i)
		miss(&second, 2, OTHER_CODE);
	miss(&first, 1, OTHER_CODE);
	ASSERT_OK(kernel_rules_withdraw(&first, CODE, CODE + CAPACITY, replaced_at));
	ck_assert(kernel_rules_were_stale(&first, CODE, walked_at));
	ck_assert(!kernel_rules_were_stale(&first, CODE, replaced_at - 1));
	ck_assert(!kernel_rules_were_stale(&first, OTHER_CODE, walked_at));
}
END_TEST

START_TEST(code_that_replaces_no_rule_cuts_no_stack)
{
	miss(&first, 1, OTHER_CODE);
	uint64_t replaced_at = clock_now();
	ASSERT_OK(kernel_rules_withdraw(&first, CODE, CODE + CAPACITY, replaced_at));
	ck_assert(!kernel_rules_were_stale(&first, CODE, replaced_at));
}
END_TEST

void add_tests(TCase *tests)
{
	int map = create_map();
	if (map == -EPERM) {
		puts("skipped: creating a BPF map needs CAP_BPF");
		exit(EXIT_SKIPPED);
	}
	close(map);
	tcase_add_checked_fixture(tests, fill_map_for_first, clean_up);
	tcase_add_test(tests, a_process_without_rules_gets_them_though_the_map_is_full);
	tcase_add_test(tests, a_process_gets_back_the_rules_that_made_room_for_another);
	tcase_add_test(tests, no_copy_of_a_rule_outlives_its_code_after_the_map_was_full);
	tcase_add_test(tests, no_copy_of_a_rule_outlives_its_image);
	tcase_add_loop_test(
		tests, steps_through_replaced_code_are_stale_though_their_rules_made_room, 0, 2);
	tcase_add_test(tests, code_that_replaces_no_rule_cuts_no_stack);
}
