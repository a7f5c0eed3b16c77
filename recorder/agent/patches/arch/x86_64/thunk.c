#include "recorder/agent/patches/thunk.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

static_assert(offsetof(struct entry_state, result) == 48 &&
		      offsetof(struct entry_state, site) == 72 &&
		      offsetof(struct entry_state, frame) == 80 &&
		      offsetof(struct site, handle) == 0,
	      "the thunk's pushes build an entry_state, and it calls the site's first word");

/*
 * The stub has pushed rbp and the site. The agent uses no AVX, so the upper halves of the vector
 * registers stay as they are. The last jump reads from the red zone, which signals leave alone.
 */
__asm__(".pushsection .text\n"
	".p2align 4\n"
	".globl entry_thunk\n"
	".hidden entry_thunk\n"
	".type entry_thunk, @function\n"
	"entry_thunk:\n"
	"	.cfi_startproc\n"
	"	.cfi_personality 0x1b, thunk_personality\n" /* a relative address of 32 bits */
	"	.cfi_def_cfa_offset 24\n"
	"	.cfi_offset %rbp, -16\n"
	"	endbr64\n"
	"	lea 8(%rsp), %rbp\n"
	"	.cfi_def_cfa %rbp, 16\n"
	"	.irp register, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi\n"
	"	push %\\register\n"
	"	.endr\n"
	"	mov %rsp, %rdi\n"
	"	sub $256, %rsp\n"
	"	and $-16, %rsp\n"
	"	.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
	"	movaps %xmm\\number, 16 * \\number(%rsp)\n"
	"	.endr\n"
	"	mov -8(%rbp), %rax\n"
	"	call *(%rax)\n"
	"	.irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
	"	movaps 16 * \\number(%rsp), %xmm\\number\n"
	"	.endr\n"
	"	lea -80(%rbp), %rsp\n"
	"	.irp register, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11\n"
	"	pop %\\register\n"
	"	.endr\n"
	"	cmpq $0, (%rsp)\n"
	"	leave\n"
	"	.cfi_def_cfa %rsp, 8\n"
	"	.cfi_restore %rbp\n"
	"	jne 1f\n"
	"	ret\n"
	"1:	jmp *-16(%rsp)\n"
	"	.cfi_endproc\n"
	".size entry_thunk, . - entry_thunk\n"
	".popsection\n");

void thunk_make_stub(uint8_t stub[STUB_SIZE], const struct site *site, uint32_t undoing UNUSED)
{
	struct {
		uint8_t code[16];
		const struct site *site;
		void (*thunk)(void);
	} made = { // clang-format off
		{ 0x55,                    /* push %rbp */
		  0xff, 0x35, 9, 0, 0, 0,  /* push site(%rip) */
		  0xff, 0x25, 11, 0, 0, 0, /* jmp *thunk(%rip) */
		  0xcc, 0xcc, 0xcc },
		   // clang-format on
		   site,
		   entry_thunk
	};
	static_assert(sizeof(made) == STUB_SIZE, "the distances above lead to the two words");
	memcpy(stub, &made, sizeof(made));
}

int thunk_stub_depth(uint64_t offset)
{
	enum { SECOND_PUSH_AT = 1, JUMP_AT = 7 };

	return offset == SECOND_PUSH_AT ? 8 : offset == JUMP_AT ? 16 : 0;
}

bool thunk_has_shadow_stack(void)
{
	/* Without a shadow stack, and on processors that have none, this does nothing. */
	uint64_t pointer = 0;
	__asm__ volatile("rdsspq %0" : "+r"(pointer));
	return pointer;
}

/* The processor watches stores for changes to its code. */
void thunk_publish_code(uintptr_t start UNUSED, size_t size UNUSED)
{
}

int thunk_code_guard(uint32_t property UNUSED, uint32_t value UNUSED)
{
	return 0;
}
