/* Steps that only a machine with a link register has. */
#include <signal.h>

#include "common/unwind/rules.h"
#include "tests/unit/support/unit.h"

static __u64 stack[32];

static bool read_word(void *context, __u64 address, __u64 *value)
{
	(void)context;
	size_t word = (address - (uintptr_t)stack) / sizeof(*stack);
	*value = word < ARRAY_LENGTH(stack) ? stack[word] : 0;
	return word < ARRAY_LENGTH(stack);
}

static enum unwind_result step(struct unwind_rule rule, struct unwind_registers *registers)
{
	return unwind_step(rule, registers, read_word, NULL);
}

static __u64 place(size_t word)
{
	return (uintptr_t)&stack[word];
}

/* A frame of so many words, with its record at the bottom, where gcc puts it. */
static struct unwind_rule frame_of(int words)
{
	return (struct unwind_rule){ words * 8, UNWIND_OFFSET, UNWIND_BASE_SP,
				     .fp_slot = (int16_t)-words,
				     .return_slot = (int16_t)(1 - words) };
}

START_TEST(the_link_register_serves_one_frame_only)
{
	struct unwind_registers registers = { 0x1000, place(0), .lr = 0x2004 };
	ck_assert_int_eq(step(rule_at_entry(), &registers), UNWIND_MORE);
	ck_assert_uint_eq(registers.ip, 0x2003);
	ck_assert_uint_eq(registers.sp, place(0));
	ck_assert_int_eq(step(rule_at_entry(), &registers), UNWIND_CUT);
}
END_TEST

START_TEST(a_signature_is_taken_off)
{
	register __u64 link __asm__("x30") = 0x2004;
	__asm__("hint 25 // paciasp" : "+r"(link));
	stack[1] = link;
	struct unwind_registers registers = { .ip = 0x1000, .sp = place(0) };
	ck_assert_int_eq(step(frame_of(4), &registers), UNWIND_MORE);
	ck_assert_uint_eq(registers.ip, 0x2003);
}
END_TEST

/* As V8's entry does, a function without CFI has saved registers above its record. */
START_TEST(a_frame_record_makes_up_for_an_unknown_frame_size)
{
	stack[0] = place(12);
	stack[1] = 0x2004;
	stack[13] = 0x3004;
	struct unwind_registers registers = { 0x1000, place(0), place(0), 0 };
	ck_assert_int_eq(step(rule_by_frame_pointer(), &registers), UNWIND_MORE);
	ck_assert_int_eq(step(frame_of(6), &registers), UNWIND_MORE);
	ck_assert_uint_eq(registers.ip, 0x3003);
	ck_assert_uint_eq(registers.sp, place(18));
}
END_TEST

START_TEST(a_frame_pointer_that_is_none_is_not_followed)
{
	stack[0] = 42;
	stack[1] = 0x2004;
	stack[3] = 0x3004;
	struct unwind_registers registers = { 0x1000, place(0), place(0), 0 };
	ck_assert_int_eq(step(rule_by_frame_pointer(), &registers), UNWIND_MORE);
	ck_assert_int_eq(step(frame_of(6), &registers), UNWIND_MORE);
	ck_assert_uint_eq(registers.ip, 0x3003);
}
END_TEST

START_TEST(the_offsets_in_a_signal_frame_are_the_c_librarys)
{
	size_t context = sizeof(siginfo_t);
	ck_assert_uint_eq(UCONTEXT_STACK_START, context + offsetof(ucontext_t, uc_stack.ss_sp));
	ck_assert_uint_eq(UCONTEXT_STACK_SIZE, context + offsetof(ucontext_t, uc_stack.ss_size));
	ck_assert_uint_eq(UCONTEXT_REGISTERS, context + offsetof(ucontext_t, uc_mcontext.regs));
	ck_assert_uint_eq(UCONTEXT_SP, context + offsetof(ucontext_t, uc_mcontext.sp));
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_link_register_serves_one_frame_only);
	tcase_add_test(tests, a_signature_is_taken_off);
	tcase_add_test(tests, a_frame_record_makes_up_for_an_unknown_frame_size);
	tcase_add_test(tests, a_frame_pointer_that_is_none_is_not_followed);
	tcase_add_test(tests, the_offsets_in_a_signal_frame_are_the_c_librarys);
}
