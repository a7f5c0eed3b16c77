/* The evaluator of DWARF expressions. The results follow from section 2.5 of DWARF 5. */
#include "common/unwind/expression.h"

#include "common/macros.h"
#include "tests/unit/support/unit.h"

enum { WORD_ADDRESS = 0x1000, FAILS = 0xbad };

#define CODE(...) { __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ })
#define LIT(number) (DW_OP_lit0 + (number))
#define MINUS_7 DW_OP_consts, 0x79

static const struct {
	uint8_t code[24];
	size_t size;
	uint64_t result;
} cases[] = {
	{ CODE(DW_OP_const1u, 0xff), 255 },
	{ CODE(DW_OP_const1u + 3, 0xfe, 0xff), -2 },
	{ CODE(DW_OP_const8s, 1, 0, 0, 0, 0, 0, 0, 0x80), 0x8000000000000001 },
	{ CODE(DW_OP_constu, 0x80, 1, DW_OP_plus_uconst, 2), 130 },
	{ CODE(LIT(9), LIT(4), DW_OP_minus), 5 },
	{ CODE(MINUS_7, LIT(2), DW_OP_div), -3 },
	{ CODE(LIT(9), LIT(4), DW_OP_mod), 1 },
	{ CODE(MINUS_7, DW_OP_abs, DW_OP_neg, DW_OP_not), 6 },
	{ CODE(MINUS_7, LIT(1), DW_OP_shra), -4 },
	{ CODE(MINUS_7, LIT(1), DW_OP_shr), UINT64_MAX / 2 - 3 },
	{ CODE(LIT(1), DW_OP_const1u, 64, DW_OP_shl), 0 },
	{ CODE(LIT(6), LIT(3), DW_OP_xor, LIT(8), DW_OP_or, LIT(12), DW_OP_and), 12 },
	{ CODE(MINUS_7, LIT(0), DW_OP_lt), 1 },
	{ CODE(LIT(1), LIT(2), LIT(3), DW_OP_rot), 2 },
	{ CODE(LIT(1), LIT(2), LIT(3), DW_OP_rot, DW_OP_drop, DW_OP_drop), 3 },
	{ CODE(LIT(1), LIT(2), DW_OP_swap, DW_OP_over, DW_OP_minus), -1 },
	{ CODE(LIT(1), LIT(2), LIT(3), DW_OP_nop, DW_OP_pick, 2), 1 },
	{ CODE(LIT(5), DW_OP_skip, 1, 0, LIT(6)), 5 },
	/* This doubles 1 three times. */
	{ CODE(LIT(1), LIT(3), DW_OP_swap, LIT(2), DW_OP_mul, DW_OP_swap, LIT(1), DW_OP_minus,
	       DW_OP_dup, DW_OP_bra, 0xf6, 0xff, DW_OP_drop),
	  8 },
	{ CODE(DW_OP_breg0 + 1, 0x78, DW_OP_deref), 0x1122334455667788 },
	{ CODE(DW_OP_bregx, 1, 0x7a, DW_OP_deref_size, 2), 0x5566 },

	{ CODE(DW_OP_breg0, 0), FAILS },
	{ CODE(DW_OP_bregx, 65, 0), FAILS },
	{ CODE(LIT(8), DW_OP_deref), FAILS },
	{ CODE(LIT(1), LIT(0), DW_OP_div), FAILS },
	{ CODE(LIT(1), DW_OP_plus), FAILS },
	{ CODE(LIT(1), DW_OP_swap), FAILS },
	{ CODE(DW_OP_const8s, 1), FAILS },
	{ CODE(LIT(1), DW_OP_skip, 0xfd, 0xff), FAILS },
	{ CODE(LIT(1), DW_OP_skip, 0xfc, 0xff), FAILS },
	{ CODE(LIT(1), DW_OP_skip, 0xf0, 0xff), FAILS },
	{ CODE(LIT(1), LIT(1), 0xe0), FAILS },
};

static bool read_word(void *memory, __u64 address, __u64 *value)
{
	(void)memory;
	*value = 0x1122334455667788;
	return address == WORD_ADDRESS;
}

START_TEST(expression_has_its_value)
{
	const uint64_t registers[] = { 0, WORD_ADDRESS + 8 };
	struct expression_machine machine = { registers, 1 << 1, .read = read_word };
	uint64_t result;
	if (!expression_evaluate(&machine, cursor_over(cases[_i].code, cases[_i].size), NULL,
				 &result))
		result = FAILS;
	ck_assert_uint_eq(result, cases[_i].result);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, expression_has_its_value, 0, ARRAY_LENGTH(cases));
}
