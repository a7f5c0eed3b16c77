/* Has Capstone read what the relocator writes, and the processor run it. */
#include <capstone/capstone.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include "common/macros.h"
#include "recorder/agent/patches/module_file.h"
#include "recorder/agent/patches/relocator.h"
#include "tests/unit/support/unit.h"

#define CODE(text)                                                                                 \
	{                                                                                          \
		(const uint8_t *)(text), sizeof(text) - 1, 0x400000                                \
	}
#define INT3S "\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc\xcc"

/* An instruction in words that do not depend on where it is. */
struct meaning {
	char text[256];
	size_t size;
	unsigned id;
	uint64_t operand_address;
};

static struct meaning meaning_of(csh capstone, const uint8_t *bytes, uint64_t address)
{
	cs_insn *decoded;
	if (cs_disasm(capstone, bytes, 15, address, 1, &decoded) != 1)
		ck_abort_msg("Capstone finds no instruction at %lx", address);
	struct meaning meaning = { .size = decoded->size, .id = decoded->id };
	const char *name = cs_insn_name(capstone, decoded->id);
	const char *relative = strstr(decoded->op_str, "[rip");
	if (relative) {
		meaning.operand_address = address + decoded->size + decoded->detail->x86.disp;
		snprintf(meaning.text, sizeof(meaning.text), "%s %.*s[%lx%s", name,
			 (int)(relative - decoded->op_str), decoded->op_str,
			 meaning.operand_address, strchr(relative, ']'));
	} else {
		snprintf(meaning.text, sizeof(meaning.text), "%s %s", name, decoded->op_str);
	}
	cs_free(decoded, 1);
	return meaning;
}

static void assert_origin(const struct moved_code *moved, uint64_t from, uint64_t to, size_t at,
			  struct moved_origin expected)
{
	struct moved_origin origin = relocator_origin(moved, from, to, to + at);
	ck_assert_uint_eq(origin.address, expected.address);
	ck_assert_int_eq(origin.pushed, expected.pushed);
}

static void assert_same_meaning(csh capstone, struct code_bytes code, struct displaced displaced,
				uint64_t destination)
{
	struct moved_code moved;
	ck_assert(relocator_move(code, displaced, destination, &moved));
	uint64_t place = code.address + displaced.offset;
	size_t at = 0;
	size_t end = displaced.offset + displaced.size;
	struct meaning old = { 0 };
	for (size_t from = displaced.offset; from < end; from += old.size) {
		old = meaning_of(capstone, code.bytes + from, code.address + from);
		struct meaning new = meaning_of(capstone, moved.bytes + at, destination + at);
		ck_assert_uint_eq(moved.offsets[from - displaced.offset], at);
		assert_origin(&moved, place, destination, at,
			      (struct moved_origin){ code.address + from, 0 });
		at += new.size;
		if (old.id == X86_INS_CALL) {
			assert_origin(&moved, place, destination, at,
				      (struct moved_origin){ code.address + from, 8 });
			uint64_t pushed;
			ck_assert(new.id == X86_INS_PUSH &&new.operand_address + 8 ==
				  destination + moved.size);
			memcpy(&pushed, moved.bytes + moved.size - 8, sizeof(pushed));
			ck_assert_uint_eq(pushed, code.address + from + old.size);
			new = meaning_of(capstone, moved.bytes + at, destination + at);
			ck_assert_uint_eq(new.id, X86_INS_JMP);
			ck_assert_str_eq(new.text + strlen("jmp"), old.text + strlen("call"));
			return;
		}
		ck_assert_str_eq(new.text, old.text);
	}
	if (old.id != X86_INS_JMP && old.id != X86_INS_RET) {
		char back[32];
		snprintf(back, sizeof(back), "jmp 0x%lx", code.address + end);
		struct meaning last = meaning_of(capstone, moved.bytes + at, destination + at);
		ck_assert_str_eq(last.text, back);
		assert_origin(&moved, place, destination, at,
			      (struct moved_origin){ code.address + end, 0 });
		at += last.size;
	}
	ck_assert_uint_eq(at, moved.size);
}

START_TEST(the_entries_of_libc_mean_the_same_when_moved)
{
	csh capstone;
	ck_assert(cs_open(CS_ARCH_X86, CS_MODE_64, &capstone) == CS_ERR_OK);
	ck_assert(cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK);
	Dl_info libc;
	struct module_file file;
	ck_assert(dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc));
	ck_assert(module_file_open(&file, libc.dli_fname));
	size_t functions = 0;
	size_t movable = 0;
	for (size_t section = 0; section < file.section_count; section++) {
		struct symbol_table table = module_file_symbols(&file, section);
		for (const Elf64_Sym *symbol = table.symbols; table.count--; symbol++) {
			struct code_bytes code = module_file_code(&file, symbol->st_value);
			struct displaced displaced;
			if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || !code.size)
				continue;
			functions++;
			code.address += 0x7f0000000000;
			if (!relocator_inspect(code, symbol->st_size, true, &displaced))
				continue;
			uint64_t distance = movable++ % 2 ? 1 << 30 : -(1ULL << 30);
			assert_same_meaning(capstone, code, displaced, code.address + distance);
		}
	}
	module_file_close(&file);
	cs_close(&capstone);
	ck_assert_uint_gt(functions, 1000);
	ck_assert_uint_gt(movable, functions * 95 / 100);
}
END_TEST

static const struct code_bytes unmovable[] = {
	CODE("\x31\xc0\xff\xc0\x39\xf8\x75\xfa\xc3"), /* a loop to the second instruction */
	CODE("\x48\xff\xcf\x48\x85\xff\x75\xf8\xc3"), /* a loop to the first */
	CODE("\xe3\x03\x48\x89\xf8\xc3"), /* jrcxz */
	CODE("\xcc\x48\x89\xe5\x5d\xc3"), /* a breakpoint */
	CODE("\x50\xff\x54\x24\x10\x59\xc3"), /* a call by way of the stack */
	CODE("\x48\x89\xf8\x48\x89\xf8\x06\xc3"), /* an invalid instruction, further on */
	CODE("\x31\xc0\xc3\x55\x48\x89\xe5\x5d\xc3"), /* too short, with other code after it */
	CODE("\x48\x89\xf8\x48\x8b"), /* cut off */
};

START_TEST(what_cannot_be_moved_is_refused)
{
	struct displaced displaced;
	ck_assert(!relocator_inspect(unmovable[_i], unmovable[_i].size, true, &displaced));
}
END_TEST

START_TEST(a_call_is_moved_only_by_leave_and_nothing_out_of_reach)
{
	struct code_bytes code = CODE("\x50\xe8\x00\x10\x00\x00\x59\xc3");
	struct displaced displaced;
	struct moved_code moved;
	ck_assert(!relocator_inspect(code, code.size, false, &displaced));
	ck_assert(relocator_inspect(code, code.size, true, &displaced));
	ck_assert(relocator_move(code, displaced, code.address + (1U << 30), &moved));
	ck_assert(!relocator_move(code, displaced, code.address + (3U << 30), &moved));
}
END_TEST

/* Each gives these results for 0 and 5. */
static const struct {
	struct code_bytes code;
	size_t size;
	int results[2];
} runnable[] = {
	/* test, je; lea, ret; mov, ret */
	{ CODE("\x85\xff\x74\x04\x8d\x47\x01\xc3\xb8\x09\x00\x00\x00\xc3"), 14, { 9, 6 } },
	/* endbr64, a load from after the function, add, ret */
	{ CODE("\xf3\x0f\x1e\xfa\x8b\x05\x03\x00\x00\x00\x01\xf8\xc3\x2a\x00\x00\x00"),
	  13,
	  { 42, 47 } },
	/* cmp of a word after the function with a constant, sete, movzx, ret */
	{ CODE("\x83\x3d\x07\x00\x00\x00\x2a\x0f\x94\xc0\x0f\xb6\xc0\xc3\x2a\x00\x00\x00"),
	  14,
	  { 1, 1 } },
	/* push, a call of a doubling function, pop, inc, ret */
	{ CODE("\x50\xe8\x04\x00\x00\x00\x59\xff\xc0\xc3\x8d\x04\x3f\xc3"), 10, { 1, 11 } },
	/* mov and ret, shorter than the jump */
	{ CODE("\x89\xf8\xc3" INT3S), 3, { 0, 5 } },
	/* a short jump over filler to another function */
	{ CODE("\xeb\x0f" INT3S "\x8d\x47\x02\xc3"), 2, { 2, 7 } },
};

START_TEST(a_function_that_jumps_to_its_moved_entry_gives_the_same_results)
{
	enum { PAGE = 4096 };

	uint8_t *page =
		mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	ck_assert(page != MAP_FAILED);
	struct code_bytes code = runnable[_i].code;
	code.address = (uintptr_t)memcpy(page, code.bytes, code.size);
	struct displaced displaced;
	struct moved_code moved;
	ck_assert(relocator_inspect(code, runnable[_i].size, true, &displaced));
	ck_assert(relocator_move(code, displaced, code.address + PAGE / 2, &moved));
	memcpy(page + PAGE / 2, moved.bytes, moved.size);
	memset(page + displaced.offset, 0xcc, displaced.size);
	ck_assert(relocator_make_jump(code.address + displaced.offset, code.address + PAGE / 2,
				      page + displaced.offset));
	ck_assert(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
	int (*function)(int) = (int (*)(int))page;
	ck_assert_int_eq(function(0), runnable[_i].results[0]);
	ck_assert_int_eq(function(5), runnable[_i].results[1]);
	munmap(page, PAGE);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, the_entries_of_libc_mean_the_same_when_moved);
	tcase_add_loop_test(tests, what_cannot_be_moved_is_refused, 0, ARRAY_LENGTH(unmovable));
	tcase_add_test(tests, a_call_is_moved_only_by_leave_and_nothing_out_of_reach);
	tcase_add_loop_test(tests, a_function_that_jumps_to_its_moved_entry_gives_the_same_results,
			    0, ARRAY_LENGTH(runnable));
}
