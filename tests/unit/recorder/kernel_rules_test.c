/* These tests use small maps of the real kernel's, and so need CAP_BPF. */
#include <bpf/bpf.h>
#include <endian.h>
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

static int create_trie(uint32_t capacity)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);
	return bpf_map_create(BPF_MAP_TYPE_LPM_TRIE, "test_code", sizeof(struct wire_code_key),
			      sizeof(struct wire_code), capacity, &options);
}

/* The serial number that a program would find, or 0. */
static uint64_t binary_at(uint32_t pid, uint32_t epoch, uint64_t address)
{
	struct wire_code_key key = { WIRE_CODE_KEY_BITS, 0, pid, epoch, htobe64(address) };
	struct wire_code code = { 0 };
	bpf_map_lookup_elem(core.code, &key, &code);
	return code.binary;
}

static void locate(uint64_t start, uint64_t end, uint64_t serial)
{
	ASSERT_OK(kernel_rules_locate(
		&first,
		&(struct region){ start, end, .binary = &(struct binary){ .serial = serial } }));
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
	if (!supplied_rules_find(&rules->own, address, &rule))
		ASSERT_OK(supplied_rules_add(&rules->own, address, rule));
}

static void fill_map_for_first(void)
{
	totals = (struct wire_totals){ 0 };
	first = second = (struct kernel_rules){ 0 };
	core.rules = create_map();
	core.code = create_trie(CAPACITY);
	for (uint64_t address = CODE; address < CODE + CAPACITY; address++)
		miss(&first, 1, address);
	ck_assert(is_in_map(1, CODE) && is_in_map(1, CODE + CAPACITY - 1));
}

static void clean_up(void)
{
	kernel_rules_deinit(&first);
	kernel_rules_deinit(&second);
	close(core.rules);
	close(core.code);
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

enum {
	PAGE = 0x1000,
	START = OTHER_CODE + 3 * PAGE,
	MIDDLE = START + 26 * PAGE,
	END = MIDDLE + 70 * PAGE
};

START_TEST(a_binary_is_found_exactly_where_it_lies_for_one_process_and_epoch)
{
	locate(START, MIDDLE, 5);
	locate(MIDDLE, END, 6);
	for (uint64_t address = START; address < END; address += PAGE) {
		ck_assert_uint_eq(binary_at(1, EPOCH, address), address < MIDDLE ? 5 : 6);
		ck_assert_uint_eq(binary_at(1, EPOCH, address + PAGE - 1),
				  address < MIDDLE ? 5 : 6);
	}
	ck_assert(!binary_at(1, EPOCH, START - 1) && !binary_at(1, EPOCH, END));
	ck_assert(!binary_at(2, EPOCH, START) && !binary_at(1, EPOCH + 1, START));

	ck_assert(kernel_rules_enter_epoch(&first, &core, 1, EPOCH + 1));
	ck_assert_int_eq(bpf_map_get_next_key(core.code, NULL, &(struct wire_code_key){ 0 }),
			 -ENOENT);
}
END_TEST

START_TEST(code_over_part_of_a_binary_withdraws_it_and_makes_steps_there_stale)
{
	locate(START, MIDDLE, 5);
	locate(MIDDLE, END, 6);
	uint64_t withdrawals = totals.rule_withdrawals;
	uint64_t replaced_at = clock_now();
	ASSERT_OK(kernel_rules_withdraw(&first, MIDDLE, MIDDLE + PAGE, replaced_at));
	ck_assert_uint_ne(totals.rule_withdrawals, withdrawals);
	ck_assert(binary_at(1, EPOCH, MIDDLE - 1) == 5 && !binary_at(1, EPOCH, MIDDLE));
	ck_assert(kernel_rules_were_stale(&first, MIDDLE, replaced_at));
	ck_assert(!kernel_rules_were_stale(&first, MIDDLE + PAGE, replaced_at));

	locate(MIDDLE + PAGE, END, 6);
	ck_assert(binary_at(1, EPOCH, END - 1) == 6 && !binary_at(1, EPOCH, MIDDLE));
}
END_TEST

START_TEST(a_full_trie_keeps_no_part_that_could_not_be_withdrawn)
{
	close(core.code);
	core.code = create_trie(2);
	locate(START, END, 5);
	ck_assert(!binary_at(1, EPOCH, START));
}
END_TEST

START_TEST(the_rules_of_a_binary_go_when_it_is_closed)
{
	struct catalog catalog CLEANUP(catalog_deinit);
	ASSERT_OK(catalog_init(&catalog));
	struct binaries binaries = { .catalog = &catalog };
	struct binary *binary;
	ASSERT_OK(binaries_acquire_vdso(&binaries, &binary));
	struct unwind_rule rule;
	ASSERT_OK(kernel_rules_share(&core, binary, PAGE, &rule));
	struct wire_rule_key key = { PAGE, WIRE_IN_BINARY, binary->serial };
	ck_assert_int_eq(bpf_map_lookup_elem(core.rules, &key, &rule), 0);
	binaries_deinit(&binaries);
	ck_assert_int_eq(bpf_map_lookup_elem(core.rules, &key, &rule), -ENOENT);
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
	tcase_add_test(tests, a_binary_is_found_exactly_where_it_lies_for_one_process_and_epoch);
	tcase_add_test(tests, code_over_part_of_a_binary_withdraws_it_and_makes_steps_there_stale);
	tcase_add_test(tests, a_full_trie_keeps_no_part_that_could_not_be_withdrawn);
	tcase_add_test(tests, the_rules_of_a_binary_go_when_it_is_closed);
}
