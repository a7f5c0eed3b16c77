#include "recorder/agent/patches/thunk.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "recorder/agent/patches/instruction.h"

static_assert(offsetof(struct entry_state, result) == 48 &&
		      offsetof(struct entry_state, other_registers) == 56 &&
		      offsetof(struct entry_state, site) == 72 &&
		      offsetof(struct entry_state, frame.return_address) == 88 &&
		      offsetof(struct entry_state, frame.caller_sp) == 96 &&
		      sizeof(struct entry_state) <= 112 && offsetof(struct site, handle) == 0,
	      "the thunk's stores build an entry_state, and it calls the site's first word");

/*
 * The stub has put the site in x16. From sp upwards, the frame has the vector registers, x8 to x15,
 * x18, and at 592 the entry_state. The result starts as x0, which a function without one may keep.
 *
 * Nothing below the stack pointer outlasts a signal, so the destination leaves in x17. A jump
 * through that register is also the one that a function's landing mark accepts.
 */
__asm__(".macro move_registers op\n"
	"	\\op q0, q1, [sp]\n"
	"	\\op q2, q3, [sp, 32]\n"
	"	\\op q4, q5, [sp, 64]\n"
	"	\\op q6, q7, [sp, 96]\n"
	"	\\op q8, q9, [sp, 128]\n"
	"	\\op q10, q11, [sp, 160]\n"
	"	\\op q12, q13, [sp, 192]\n"
	"	\\op q14, q15, [sp, 224]\n"
	"	\\op q16, q17, [sp, 256]\n"
	"	\\op q18, q19, [sp, 288]\n"
	"	\\op q20, q21, [sp, 320]\n"
	"	\\op q22, q23, [sp, 352]\n"
	"	\\op q24, q25, [sp, 384]\n"
	"	\\op q26, q27, [sp, 416]\n"
	"	\\op q28, q29, [sp, 448]\n"
	"	\\op q30, q31, [sp, 480]\n"
	"	\\op x8, x9, [x29, -160]\n"
	"	\\op x10, x11, [x29, -144]\n"
	"	\\op x12, x13, [x29, -128]\n"
	"	\\op x14, x15, [x29, -112]\n"
	"	\\op x0, x1, [x29, -80]\n"
	"	\\op x2, x3, [x29, -64]\n"
	"	\\op x4, x5, [x29, -48]\n"
	"	\\op x6, x7, [x29, -24]\n"
	".endm\n"
	".pushsection .text\n"
	".p2align 4\n"
	".globl entry_thunk\n"
	".hidden entry_thunk\n"
	".type entry_thunk, %function\n"
	"entry_thunk:\n"
	"	.cfi_startproc\n"
	"	.cfi_personality 0x1b, thunk_personality\n" /* a relative address of 32 bits */
	"	hint 34\n" /* bti c */
	"	mov x17, sp\n"
	"	stp x29, x30, [sp, -32]!\n"
	"	.cfi_def_cfa_offset 32\n"
	"	.cfi_offset x29, -32\n"
	"	.cfi_offset x30, -24\n"
	"	mov x29, sp\n"
	"	.cfi_def_cfa_register x29\n"
	"	sub sp, sp, 672\n"
	"	move_registers stp\n"
	"	str x18, [x29, -96]\n"
	"	str x0, [x29, -32]\n"
	"	str x16, [x29, -8]\n"
	"	str x17, [x29, 16]\n"
	"	sub x0, x29, 80\n"
	"	ldr x16, [x16]\n"
	"	blr x16\n"
	"	move_registers ldp\n"
	"	ldr x18, [x29, -96]\n"
	"	ldr x16, [x29, -32]\n"
	"	ldr x17, [x29, -8]\n"
	"	mov sp, x29\n"
	"	ldp x29, x30, [sp], 32\n"
	"	.cfi_def_cfa sp, 0\n"
	"	.cfi_restore x29\n"
	"	.cfi_restore x30\n"
	"	cbnz x17, 1f\n"
	"	mov x0, x16\n"
	"	ret\n"
	"1:	br x17\n"
	"	.cfi_endproc\n"
	".size entry_thunk, . - entry_thunk\n"
	".popsection\n");

void thunk_make_stub(uint8_t stub[STUB_SIZE], const struct site *site, uint32_t undoing)
{
	struct {
		uint32_t code[4];
		const struct site *site;
		void (*thunk)(void);
	} made = { { undoing ?: A64_NOP, A64_LDR_LITERAL | a64_near(12) | X16,
		     A64_LDR_LITERAL | a64_near(16) | X17, A64_BR | X17 << 5 },
		   site,
		   entry_thunk };
	static_assert(sizeof(made) == STUB_SIZE, "the distances above lead to the two words");
	memcpy(stub, &made, sizeof(made));
}

int thunk_stub_depth(uint64_t offset UNUSED)
{
	return 0;
}

bool thunk_has_shadow_stack(void)
{
	/* chkfeat clears the bit of the guarded control stack if that is on. Older CPUs pass over
	 * it. */
	register uint64_t features __asm__("x16") = 1;
	__asm__ volatile("hint 40" : "+r"(features));
	return !features;
}

/* A CPU fetches instructions through a cache of its own, which stores do not reach. */
void thunk_publish_code(uintptr_t start, size_t size)
{
	enum { SMALLEST_LINE = 16 };

	for (uintptr_t line = start & -SMALLEST_LINE; line < start + size; line += SMALLEST_LINE)
		__asm__ volatile("dc cvau, %0" : : "r"(line) : "memory");
	__asm__ volatile("dsb ish" : : : "memory");
	for (uintptr_t line = start & -SMALLEST_LINE; line < start + size; line += SMALLEST_LINE)
		__asm__ volatile("ic ivau, %0" : : "r"(line) : "memory");
	__asm__ volatile("dsb ish\nisb" : : : "memory");
}

int thunk_code_guard(uint32_t property, uint32_t value)
{
	return property == GNU_PROPERTY_AARCH64_FEATURE_1_AND &&
			       value & GNU_PROPERTY_AARCH64_FEATURE_1_BTI
		       ? PROT_BTI
		       : 0;
}
