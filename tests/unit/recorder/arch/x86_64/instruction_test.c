/* Compares the agent's decoder with Capstone, on real libraries and on random bytes. */
#include <capstone/capstone.h>
#include <dlfcn.h>

#include "common/macros.h"
#include "recorder/agent/patches/module_file.h"
#include "tests/unit/support/unit.h"

static csh capstone;
static cs_insn *expected;

static void open_capstone(void)
{
	ck_assert(cs_open(CS_ARCH_X86, CS_MODE_64, &capstone) == CS_ERR_OK);
	ck_assert(cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK);
	expected = cs_malloc(capstone);
}

static void close_capstone(void)
{
	cs_free(expected, 1);
	cs_close(&capstone);
}

static bool ask_capstone(struct code_bytes code)
{
	return cs_disasm_iter(capstone, &code.bytes, &code.size, &code.address, expected);
}

static enum flow expected_flow(void)
{
	bool is_direct = expected->detail->x86.operands[0].type == X86_OP_IMM;
	switch (expected->id) {
	case X86_INS_RET:
		return FLOW_RETURN;
	case X86_INS_CALL:
	case X86_INS_LCALL:
		return is_direct ? FLOW_CALL : FLOW_INDIRECT_CALL;
	case X86_INS_JMP:
	case X86_INS_LJMP:
		return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
	case X86_INS_JECXZ:
	case X86_INS_JRCXZ:
	case X86_INS_LOOP:
	case X86_INS_LOOPE:
	case X86_INS_LOOPNE:
	case X86_INS_XBEGIN:
		return FLOW_ODD_BRANCH;
	default:
		return cs_insn_group(capstone, expected, CS_GRP_JUMP) ? FLOW_BRANCH : FLOW_ON;
	}
}

/* 0 if it refers to no address. */
static uint64_t expected_target(void)
{
	const cs_x86 *detail = &expected->detail->x86;
	if (instruction_is_direct(&(struct instruction){ .flow = expected_flow() }))
		return detail->operands[0].imm;
	for (const cs_x86_op *operand = detail->operands;
	     operand < detail->operands + detail->op_count; operand++) {
		if (operand->type == X86_OP_MEM && operand->mem.base == X86_REG_RIP)
			return expected->address + expected->size + operand->mem.disp;
	}
	return 0;
}

/* Check's assertions each write to a pipe, which would take minutes here. */
static void compare(const struct instruction *found)
{
	bool does_nothing = found->flow == FLOW_FILLER || found->flow == FLOW_LANDING;
	bool may_do_nothing = expected->id == X86_INS_NOP || expected->id == X86_INS_INT3 ||
			      expected->id == X86_INS_ENDBR64;
	if (found->length == expected->size && found->target == expected_target() &&
	    (does_nothing ? may_do_nothing : found->flow == expected_flow()))
		return;
	char bytes[3 * sizeof(expected->bytes) + 1] = "";
	for (size_t index = 0; index < expected->size; index++)
		snprintf(bytes + 3 * index, 4, "%02x ", expected->bytes[index]);
	ck_abort_msg("%sis %s %s, but was given length %d, flow %d and target %lx", bytes,
		     expected->mnemonic, expected->op_str, found->length, found->flow,
		     found->target);
}

/* Returns how many instructions it has compared. */
static size_t compare_function(struct code_bytes code)
{
	size_t count = 0;
	for (; ask_capstone(code); count++) {
		struct instruction found;
		if (!instruction_decode(code, 0, &found))
			ck_abort_msg("%s %s was refused", expected->mnemonic, expected->op_str);
		compare(&found);
		struct code_bytes cut = { code.bytes, found.length - 1, code.address };
		code = (struct code_bytes){ code.bytes + found.length, code.size - found.length,
					    code.address + found.length };
		if (instruction_decode(cut, 0, &found))
			ck_abort_msg("%s %s was taken though cut", expected->mnemonic,
				     expected->op_str);
	}
	return count;
}

START_TEST(every_exported_function_of_a_library_decodes_as_in_capstone)
{
	static const char *const inhabitants[] = { "gnu_get_libc_version", "cs_open" };

	Dl_info library;
	struct module_file file;
	ck_assert(dladdr(dlsym(RTLD_NEXT, inhabitants[_i]), &library));
	ck_assert(module_file_open(&file, library.dli_fname));
	size_t count = 0;
	for (size_t section = 0; section < file.section_count; section++) {
		struct symbol_table table = module_file_symbols(&file, section);
		for (const Elf64_Sym *symbol = table.symbols; table.count--; symbol++) {
			struct code_bytes code = module_file_code(&file, symbol->st_value);
			code.size = MIN(code.size, symbol->st_size);
			count += compare_function(code);
		}
	}
	module_file_close(&file);
	ck_assert_uint_gt(count, 1000);
}
END_TEST

/* Capstone 4 misjudges some heaps of prefixes that no compiler makes, so there is one at most. */
START_TEST(random_instructions_are_refused_or_decode_as_in_capstone)
{
	static const char *const starts[] = { "",
					      "\x48",
					      "\x41",
					      "\x66",
					      "\x0f",
					      "\x48\x0f",
					      "\x66\x0f",
					      "\xf2\x0f",
					      "\xf3\x0f",
					      "\x66\x0f\x38",
					      "\x66\x0f\x3a",
					      "\xc5",
					      "\xc4\xe2",
					      "\xc4\xe3",
					      "\x62\xf1\x7d\x48" };
	static const char prefixes[] =
		"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3@ABCDEFGHIJKLMNO";

	uint64_t state = _i;
	size_t known = 0;
	size_t compared = 0;
	for (int round = 0; round < 200000; round++) {
		union {
			uint64_t words[2];
			uint8_t bytes[16];
		} random = { { next_random(&state), next_random(&state) } };
		const char *start = starts[round % ARRAY_LENGTH(starts)];
		size_t length = strlen(start);
		memcpy(random.bytes, start, length);
		if (length == 1 && strchr(prefixes, start[0]) && strchr(prefixes, random.bytes[1]))
			continue;
		if (!length && strchr(prefixes, random.bytes[0]))
			continue;
		struct code_bytes code = { random.bytes, sizeof(random.bytes), 0x7f0000001000 };
		struct instruction found;
		bool decodes = instruction_decode(code, 0, &found);
		/* It also leaves out the operands of the two that are made to trap. */
		if (!ask_capstone(code) || strncmp(expected->mnemonic, "ud", 2) == 0)
			continue;
		known++;
		compared += decodes;
		if (decodes)
			compare(&found);
	}
	ck_assert_uint_gt(known, 50000);
	ck_assert_uint_gt(compared, known * 97 / 100);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, open_capstone, close_capstone);
	tcase_add_loop_test(tests, every_exported_function_of_a_library_decodes_as_in_capstone, 0,
			    2);
	tcase_add_loop_test(tests, random_instructions_are_refused_or_decode_as_in_capstone, 0, 2);
}
