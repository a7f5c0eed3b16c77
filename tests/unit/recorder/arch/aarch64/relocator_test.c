/*
 * Has the processor run a function's entry in place, and then by way of a patch. All around it are
 * breakpoints, so a signal ends each run and tells its registers, which must be the same.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#include "common/macros.h"
#include "recorder/agent/patches/relocator.h"
#include "recorder/agent/patches/thunk.h"
#include "tests/unit/recorder/arch/aarch64/library.h"

/* The function lies in the middle of its code, and its patch beyond the reach of any branch. */
enum { CODE_SIZE = 4 << 20, PATCH_DISTANCE = 100 << 20, PATCH_SIZE = 64 << 10 };
enum { AFTER_INDIRECT_CALL = 2 << 10, FLAGS_SHIFT = 28 };

struct state {
	uint64_t x[31], sp, pc, flags;
	uint64_t signal, fault;
	uint8_t vectors[32 * 16];
};

static uint32_t *function;
static uint32_t *patch;
static alignas(16) uint64_t data[1024];
static struct state state;
static sigjmp_buf after_run;

/* The signal that starts a run returns into the function. */
static void take_signal(int signal, siginfo_t *cause, void *context)
{
	mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
	void *vectors = ((struct fpsimd_context *)machine->__reserved)->vregs;
	if (signal == SIGUSR1) {
		memcpy(machine->regs, state.x, offsetof(struct state, signal));
		memcpy(vectors, state.vectors, sizeof(state.vectors));
		return;
	}
	memcpy(state.x, machine->regs, offsetof(struct state, signal));
	memcpy(state.vectors, vectors, sizeof(state.vectors));
	state.signal = signal;
	state.fault = signal == SIGSEGV ? (uintptr_t)cause->si_addr : 0;
	siglongjmp(after_run, 1);
}

static uint32_t breakpoint_at(const uint32_t *place)
{
	return A64_BRK | (uint16_t)((uintptr_t)place / sizeof(*place)) << 5;
}

static void set_up(void)
{
	static char stack[128 << 10];

	char *all = mmap(NULL, PATCH_DISTANCE + PATCH_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ck_assert(all != MAP_FAILED);
	for (uint32_t *word = (uint32_t *)all; word < (uint32_t *)(all + CODE_SIZE); word++)
		*word = breakpoint_at(word);
	function = (uint32_t *)(all + CODE_SIZE / 2) + 5;
	patch = (uint32_t *)(all + PATCH_DISTANCE);
	ck_assert(sigaltstack(&(stack_t){ stack, .ss_size = sizeof(stack) }, NULL) == 0);
	const int signals[] = { SIGUSR1, SIGTRAP, SIGSEGV, SIGBUS, SIGILL };
	struct sigaction action = { .sa_sigaction = take_signal,
				    .sa_flags = SA_SIGINFO | SA_ONSTACK };
	for (size_t index = 0; index < ARRAY_LENGTH(signals); index++)
		ck_assert(sigaction(signals[index], &action, NULL) == 0);
}

/* With an odd seed the registers are 0, and else they point at the data. */
static struct state run(uint64_t seed, uint64_t branch_type)
{
	uint64_t *middle = data + ARRAY_LENGTH(data) / 2;
	state = (struct state){ .sp = (uintptr_t)middle,
				.pc = (uintptr_t)function,
				.flags = (seed % 2 ? 0xfULL << FLAGS_SHIFT : 0) | branch_type };
	for (size_t index = 0; index < ARRAY_LENGTH(data); index++)
		data[index] = index;
	for (size_t index = 0; index < X30; index++)
		state.x[index] = seed % 2 ? 0 : (uintptr_t)&middle[2 * index];
	state.x[X30] = (uintptr_t)(function + 100);
	for (size_t index = 0; index < sizeof(state.vectors); index++)
		state.vectors[index] = index;
	__builtin___clear_cache((char *)function, (char *)(function + 2));
	__builtin___clear_cache((char *)patch, (char *)(patch + 16));
	if (!sigsetjmp(after_run, true))
		raise(SIGUSR1);
	state.flags >>= FLAGS_SHIFT;
	for (size_t index = 0; index < ARRAY_LENGTH(data); index++)
		state.flags = state.flags * 31 + data[index];
	return state;
}

/* Returns where the moved code is. `way_in` is the patch, unless the caller puts a stub between. */
static uint64_t apply(struct displaced displaced, struct moved_code *moved, const uint32_t *way_in)
{
	struct code_bytes code = { (uint8_t *)function, 2 * sizeof(*function),
				   (uintptr_t)function };
	if (!relocator_move(code, displaced, (uintptr_t)(patch + 1), moved) ||
	    !relocator_make_jump(code.address + displaced.offset, (uintptr_t)way_in,
				 (uint8_t *)function + displaced.offset))
		ck_abort_msg("%08x is out of reach", function[0]);
	patch[0] = moved->undoing ?: A64_NOP;
	memcpy(patch + 1, moved->bytes, moved->size);
	return (uintptr_t)(patch + 1);
}

static void lay_out(const void *entry, struct displaced displaced)
{
	function[1] = breakpoint_at(function + 1);
	memcpy(function, entry, displaced.offset + displaced.size);
}

static void assert_same_effect(const void *entry, struct displaced displaced, uint64_t branch_type)
{
	for (uint64_t seed = 0; seed < 2; seed++) {
		lay_out(entry, displaced);
		struct state before = run(seed, branch_type);
		struct moved_code moved;
		uint64_t moved_to = apply(displaced, &moved, patch);
		struct state after = run(seed, branch_type);
		/* A fault in the moved code counts as one at its origin. */
		if (after.pc - moved_to < moved.size)
			after.pc = relocator_origin(&moved, (uintptr_t)function + displaced.offset,
						    moved_to, after.pc)
					   .address;
		after.x[X17] = before.x[X17];
		if (memcmp(&before, &after, sizeof(before)) != 0 || before.signal == SIGILL)
			ck_abort_msg("%08x ends at %lx by signal %lu, but when moved at %lx by %lu",
				     a64_word((const uint8_t *)entry + displaced.offset), before.pc,
				     before.signal, after.pc, after.signal);
	}
}

START_TEST(the_entries_of_a_library_do_the_same_when_moved)
{
	struct module_file file;
	open_library_of_malloc(&file);
	size_t functions = 0;
	size_t movable = 0;
	for (size_t section = 0; section < file.section_count; section++) {
		struct symbol_table table = module_file_symbols(&file, section);
		for (const Elf64_Sym *symbol = table.symbols; table.count--; symbol++) {
			struct code_bytes code = module_file_code(&file, symbol->st_value);
			struct displaced displaced;
			if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_size)
				continue;
			functions++;
			if (!relocator_inspect(code, symbol->st_size, true, &displaced))
				continue;
			movable++;
			assert_same_effect(code.bytes, displaced, 0);
		}
	}
	module_file_close(&file);
	ck_assert_uint_gt(functions, 20);
	ck_assert_uint_gt(movable, functions * 95 / 100);
}
END_TEST

#define BTI_C 0xd503245f
#define PACIBSP 0xd503237f
#define RET 0xd65f03c0

static const uint32_t rare[] = {
	0x30fff003, /* adr x3, backwards */
	0x90000804, /* adrp x4 */
	0x18000421, /* ldr w1, literal */
	0x58fff022, /* ldr x2, literal */
	0x98000423, /* ldrsw x3, literal */
	0x1c000424, /* ldr s4, literal */
	0x5c000425, /* ldr d5, literal */
	0x9c000426, /* ldr q6, literal */
	0xd8000420, /* prfm, literal */
	0x54fff000, /* b.eq, backwards */
	0x35000401, /* cbnz w1 */
	0x3627f002, /* tbz w2, 4, backwards */
	0xb7f80402, /* tbnz x2, 63 */
	0x17fff000, /* b, backwards */
	0xd61f03c0, /* br x30 */
	A64_PACIASP, RET,
};

/* A CPU with BTI faults here unless the patched function still starts with a landing mark. */
START_TEST(rare_instructions_do_the_same_when_moved_from_behind_any_mark)
{
	static const uint32_t marks[] = { BTI_C, A64_PACIASP, PACIBSP };

	uint32_t entry[2] = { rare[_i], A64_NOP };
	struct code_bytes code = { (uint8_t *)entry, sizeof(entry), (uintptr_t)function };
	struct displaced displaced;
	ck_assert(relocator_inspect(code, code.size, false, &displaced));
	assert_same_effect(entry, displaced, 0);

	bool has_guards = getauxval(AT_HWCAP2) & HWCAP2_BTI;
	ck_assert(mprotect((void *)((uintptr_t)function & -getpagesize()), 1,
			   PROT_READ | PROT_WRITE | PROT_EXEC | (has_guards ? PROT_BTI : 0)) == 0);
	for (size_t index = 0; index < ARRAY_LENGTH(marks); index++) {
		memcpy(entry, (uint32_t[]){ marks[index], rare[_i] }, sizeof(entry));
		ck_assert(relocator_inspect(code, code.size, false, &displaced));
		assert_same_effect(entry, displaced, has_guards ? AFTER_INDIRECT_CALL : 0);
	}
}
END_TEST

static const uint32_t unmovable[][3] = {
	{ 0xf1000400, 0x54ffffe1, RET }, /* a loop to the first instruction */
	{ BTI_C, 0xf1000400, 0x54ffffe1 }, /* and to the one after the mark */
	{ A64_BRK | 5 << 5, RET }, /* a uprobe */
	{ 0x94000100, RET }, /* bl */
	{ 0xd63f0020, RET }, /* blr */
	{ 0xc85f7c01, 0xc8027c01, RET }, /* ldxr and stxr */
	{ 0x0420bc20, 0x04c00040, RET }, /* movprfx */
	{ BTI_C, 0xd50324ff, A64_PACIASP }, /* pacm */
};

START_TEST(what_cannot_be_moved_is_refused)
{
	struct code_bytes code = { (const uint8_t *)unmovable[_i], sizeof(*unmovable), 0x400000 };
	struct displaced displaced;
	ck_assert(!relocator_inspect(code, code.size, true, &displaced));
}
END_TEST

START_TEST(nothing_is_moved_out_of_reach)
{
	struct code_bytes code = { (const uint8_t *)&(uint32_t){ A64_NOP }, JUMP_SIZE, 1ULL << 32 };
	struct displaced displaced;
	struct moved_code moved;
	ck_assert(relocator_inspect(code, code.size, false, &displaced));
	ck_assert(relocator_move(code, displaced, code.address + JUMP_REACH, &moved));
	ck_assert(!relocator_move(code, displaced, code.address + JUMP_REACH + JUMP_SIZE, &moved));
}
END_TEST

static bool goes_on;
static struct frame_record seen_frame;

static void spoil_registers(struct entry_state *entry)
{
	seen_frame = entry->frame;
	entry->destination = goes_on ? entry->site->original : 0;
	__asm__ volatile(
		".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 18\n"
		"mov x\\n, -1\n"
		".endr\n"
		".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, "
		"20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31\n"
		"movi v\\n\\().16b, 0xff\n"
		".endr" ::
			: "memory");
}

START_TEST(the_thunk_keeps_every_register_and_tells_of_the_caller)
{
	goes_on = _i;
	const uint32_t entry[] = { goes_on ? A64_PACIASP : BTI_C, goes_on ? A64_NOP : RET };
	struct displaced displaced = { JUMP_SIZE, JUMP_SIZE, 1 };
	lay_out(entry, displaced);
	struct state before = run(0, 0);
	struct moved_code moved;
	struct site site = { spoil_registers, .original = apply(displaced, &moved, patch + 8) };
	thunk_make_stub((uint8_t *)(patch + 8), &site, moved.undoing);
	struct state after = run(0, 0);
	memcpy(&after.x[X16], &before.x[X16], 2 * sizeof(uint64_t));
	after.flags = before.flags;
	ck_assert_mem_eq(&before, &after, sizeof(before));
	ck_assert_uint_eq(seen_frame.return_address, (uintptr_t)(function + 100));
	ck_assert_uint_eq(seen_frame.caller_sp, before.sp);
	ck_assert_uint_eq(seen_frame.caller_fp, before.x[X29]);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, NULL);
	tcase_add_test(tests, the_entries_of_a_library_do_the_same_when_moved);
	tcase_add_loop_test(tests, rare_instructions_do_the_same_when_moved_from_behind_any_mark, 0,
			    ARRAY_LENGTH(rare));
	tcase_add_loop_test(tests, what_cannot_be_moved_is_refused, 0, ARRAY_LENGTH(unmovable));
	tcase_add_test(tests, nothing_is_moved_out_of_reach);
	tcase_add_loop_test(tests, the_thunk_keeps_every_register_and_tells_of_the_caller, 0, 2);
}
