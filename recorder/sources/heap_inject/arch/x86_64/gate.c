/*
 * A gate keeps every register but the flags, since a compiler that sees an allocator's body may
 * rely on that. It saves the two that it needs in the red zone, which is free at a function's
 * entry. Only rax is not kept for a function that returns a block in it.
 */
#include "recorder/sources/heap_inject/gate_code.h"

#include "common/macros.h"

enum { RAX = 0, RCX = 1, RDX = 2, RSI = 6, RDI = 7 };
enum { IF_EQUAL = 0x4, IF_NOT_EQUAL = 0x5, IF_NOT_ABOVE = 0x6 };

static const uint8_t argument_registers[] = { RDI, RSI, RDX, RCX };

#define PUT(code, ...)                                                                             \
	put(code, (const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))
#define PUT_DISTANCE(code, to) PUT_32(code, (to) - ((code)->at + 4))

static void put_branch(struct assembly *code, uint8_t condition, size_t to)
{
	PUT(code, 0x0f, 0x80 | condition);
	PUT_DISTANCE(code, to);
}

#define SAVE_RAX 0x48, 0x89, 0x44, 0x24, 0xf8 /* mov %rax, -8(%rsp) */
#define SAVE_RDX 0x48, 0x89, 0x54, 0x24, 0xf0 /* mov %rdx, -16(%rsp) */
#define RESTORE_RAX 0x48, 0x8b, 0x44, 0x24, 0xf8
#define RESTORE_RDX 0x48, 0x8b, 0x54, 0x24, 0xf0

/* They restore both registers, only rax, or none. */
struct gate_exits gate_put_exits(struct assembly *code, struct injected_patch *patch,
				 uint64_t address, const struct gate_line *lines UNUSED)
{
	struct gate_exits exits = { .from_draw = code->at };
	PUT(code, RESTORE_RDX);
	exits.from_filter = code->at;
	PUT(code, RESTORE_RAX);
	exits.direct = code->at;
	if (patch->shortcut) {
		PUT(code, 0x48, 0x8d, 0x35); /* lea patch(%rip), %rsi */
		PUT_DISTANCE(code, 0);
		PUT(code, 0xff, 0x25); /* jmp *shortcut(%rip) */
		PUT_DISTANCE(code, IN_PATCH(shortcut));
	}
	patch->stub = address + code->at;
	PUT(code, 0xf3, 0x0f, 0x1e, 0xfa); /* endbr64 */
	PUT(code, 0x55); /* push %rbp */
	PUT(code, 0xff, 0x35); /* push self(%rip) */
	PUT_DISTANCE(code, IN_PATCH(self));
	PUT(code, 0xff, 0x25); /* jmp *thunk(%rip) */
	PUT_DISTANCE(code, IN_PATCH(thunk));
	return exits;
}

/* This is filter_slot of engine/sampling.h. */
static void put_filter(struct assembly *code, uint8_t block, const struct gate_exits *exits)
{
	PUT(code, 0x48, 0x89, 0xc0 | block << 3); /* mov block, %rax */
	PUT(code, 0x48, 0xc1, 0xe8, FILTER_MIX_SHIFT); /* shr $n, %rax */
	PUT(code, 0x01, 0xc0 | block << 3); /* add block, %eax */
	PUT(code, 0xc1, 0xe8, FILTER_SHIFT); /* shr $n, %eax */
	PUT(code, 0x25); /* and $n, %eax */
	PUT_32(code, FILTER_SIZE - 1);
	PUT(code, 0x48, 0x03, 0x05); /* add filter(%rip), %rax */
	PUT_DISTANCE(code, IN_PATCH(filter));
	PUT(code, 0x80, 0x38, 0); /* cmpb $0, (%rax) */
	put_branch(code, IF_NOT_EQUAL, exits->from_filter);
}

/* The size is in one register, or is the product of two. */
struct size_place {
	uint8_t first;
	uint8_t factor; /* RAX if there is none */
};

static void put_draw(struct assembly *code, const struct gate_plan *plan,
		     const struct gate_exits *exits)
{
	const struct gate_line *lines = plan->lines;
	struct size_place size = { argument_registers[plan->size],
				   plan->factor ? argument_registers[plan->factor] : RAX };
	uint8_t first_argument = argument_registers[plan->first];
	uint8_t saved_size = size.factor != RAX ? -24 : size.first == RDX ? -16 : 0;
	PUT(code, SAVE_RDX);
	if (size.factor != RAX) {
		PUT(code, 0x48, 0x89, 0xc0 | size.first << 3); /* mov first, %rax */
		PUT(code, 0x48, 0x0f, 0xaf, 0xc0 | size.factor); /* imul factor, %rax */
		PUT(code, 0x48, 0x89, 0x44, 0x24, 0xe8); /* mov %rax, -24(%rsp) */
	}
	PUT(code, 0x64, 0x69, 0x14, 0x25, 0, 0, 0, 0); /* imul $hash, %fs:0, %edx */
	PUT_32(code, GATE_LINE_HASH);
	PUT(code, 0xc1, 0xea, 32 - GATE_LINE_BITS); /* shr $n, %edx */
	PUT(code, 0xc1, 0xe2, __builtin_ctz(sizeof(*lines))); /* shl $n, %edx */
	PUT(code, 0x48, 0xb8); /* movabs $lines, %rax */
	PUT_64(code, (uintptr_t)lines);
	PUT(code, 0x48, 0x01, 0xc2); /* add %rax, %rdx */
	PUT(code, 0x48, 0xb8); /* movabs $multiplier, %rax */
	PUT_64(code, DRAW_MULTIPLIER);
	PUT(code, 0x48, 0x0f, 0xaf, 0x42, IN_LINE(random)); /* imul random(%rdx), %rax */
	PUT(code, 0x48, 0x89, 0x42, IN_LINE(random)); /* mov %rax, random(%rdx) */
	PUT(code, 0x48, 0xc1, 0xe8, 32); /* shr $32, %rax */
	PUT(code, 0x48, 0x0f, 0xaf, 0x42, IN_LINE(interval)); /* imul interval(%rdx), %rax */
	PUT(code, 0x48, 0xc1, 0xe8, 32); /* shr $32, %rax */
	if (saved_size) /* cmp saved_size(%rsp), %rax */
		PUT(code, 0x48, 0x3b, 0x44, 0x24, saved_size);
	else /* cmp first, %rax */
		PUT(code, 0x48, 0x39, 0xc0 | size.first << 3);
	put_branch(code, IF_NOT_ABOVE, exits->from_draw);

	PUT(code, 0x48, 0x89, 0x62, IN_LINE(stack_pointer)); /* mov %rsp, stack_pointer(%rdx) */
	PUT(code, 0x48, 0x8b, 0x04, 0x24); /* mov (%rsp), %rax */
	PUT(code, 0x48, 0x89, 0x42, IN_LINE(return_address)); /* mov %rax, return_address(%rdx) */
	PUT(code, 0x48, 0x8d, 0x05); /* lea patch(%rip), %rax */
	PUT_DISTANCE(code, 0);
	PUT(code, 0x48, 0x89, 0x42, IN_LINE(patch)); /* mov %rax, patch(%rdx) */
	if (plan->notes_arguments) {
		if (saved_size) /* mov saved_size(%rsp), %rax */
			PUT(code, 0x48, 0x8b, 0x44, 0x24, saved_size);
		/* Each of these two is a mov of a register to its member of (%rdx). */
		PUT(code, 0x48, 0x89, 0x42 | (saved_size ? RAX : size.first) << 3, IN_LINE(size));
		PUT(code, 0x48, 0x89, 0x42 | first_argument << 3, IN_LINE(first_argument));
	}
	PUT(code, RESTORE_RDX);
}

void gate_put_checks(struct assembly *code, const struct gate_plan *plan,
		     const struct gate_exits *exits)
{
	for (size_t index = 0; index < plan->watched_count; index++) {
		PUT(code, 0x81, 0xff); /* cmp $number, %edi */
		PUT_32(code, plan->watched[index]);
		put_branch(code, IF_EQUAL, exits->direct);
	}
	if (plan->filters && !plan->draws)
		PUT(code, SAVE_RAX);
	if (plan->filters)
		put_filter(code, argument_registers[plan->first], exits);
	if (plan->draws)
		put_draw(code, plan, exits);
	else if (plan->filters)
		PUT(code, RESTORE_RAX);
}
