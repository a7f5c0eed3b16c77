/* Which instructions may be probed. The assembler gives their encodings. */
#include "recorder/uprobes/arch/aarch64/probing.h"
#include "tests/unit/support/unit.h"

#define INSTRUCTIONS(name, text)                                                                   \
	extern const uint32_t name[], name##_end[];                                                \
	__asm__(".arch armv8.8-a; .pushsection .rodata; .balign 4; .globl " #name ", " #name       \
		"_end; " #name ": " text "; " #name "_end: .popsection")

INSTRUCTIONS(simulated, "b .; bl .; b.ne .; cbz x0, .; cbnz w1, .; tbz x0, 40, .; tbnz w0, 1, .;"
			"br x16; blr x3; ret; ret x15; adr x0, .; adrp x1, .");
INSTRUCTIONS(computing, "mov x1, x0; mov w2, 5; add x29, sp, 16; cmp x0, 8; cmp x0, x1; cmn w0, 1;"
			"tst x0, 15; tst x0, x1; csel x1, x2, x3, eq; umulh x2, x0, x1;"
			"mrs x3, tpidr_el0");
INSTRUCTIONS(stepped, "stp x29, x30, [sp, -32]!; ldr x1, [x0]; str w1, [x0, x2]; sub sp, sp, 64;"
		      "mov sp, x29; and sp, x0, -16; add sp, sp, x12; ldar x1, [x0]; dmb ish;"
		      "casa x0, x1, [x2]; paciasp; pacibsp; bti c; nop; fmov d0, x0");
INSTRUCTIONS(refused,
	     "retaa; retab; braa x16, x17; blraaz x1; autiasp; autia1716; yield; svc 0;"
	     "brk 1; udf 0; msr tpidr_el0, x0; mrs x0, daif; ldr x0, .; ldr q0, .; ldrsw x0, .;"
	     "prfm pldl1keep, .; ldxr x0, [x1]; ldaxr w0, [x1]; stlxr w2, x0, [x1]; bc.eq .;"
	     "cpyfp [x0]!, [x1]!, x2!; cpyfm [x0]!, [x1]!, x2!; cpyfe [x0]!, [x1]!, x2!;"
	     "setp [x0]!, x1!, x2; setm [x0]!, x1!, x2; sete [x0]!, x1!, x2");
INSTRUCTIONS(popping_four, "ldp x29, x30, [sp], 32; ldr x30, [sp], 32; ldp d8, d9, [sp], 32;"
			   "ldr d8, [sp], 32; add sp, sp, 32");
INSTRUCTIONS(popping_none, "ldp x19, x20, [sp, 32]; ldr x0, [x1], 32; add x0, sp, 32; nop");

START_TEST(each_instruction_is_of_its_kind)
{
	for (const uint32_t *word = simulated; word < simulated_end; word++)
		ck_assert_msg(may_be_probed(*word) && is_simulated(*word), "%08x", *word);
	for (const uint32_t *word = computing; word < computing_end; word++)
		ck_assert_msg(may_be_probed(*word) && !is_simulated(*word) && only_computes(*word),
			      "%08x", *word);
	for (const uint32_t *word = stepped; word < stepped_end; word++)
		ck_assert_msg(may_be_probed(*word) && !is_simulated(*word) && !only_computes(*word),
			      "%08x", *word);
	for (const uint32_t *word = refused; word < refused_end; word++)
		ck_assert_msg(!may_be_probed(*word) && !is_simulated(*word), "%08x", *word);
}
END_TEST

START_TEST(pops_are_measured)
{
	for (const uint32_t *word = popping_four; word < popping_four_end; word++)
		ck_assert_msg(words_popped(*word) == 4, "%08x", *word);
	for (const uint32_t *word = popping_none; word < popping_none_end; word++)
		ck_assert_msg(words_popped(*word) == 0, "%08x", *word);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, each_instruction_is_of_its_kind);
	tcase_add_test(tests, pops_are_measured);
}
