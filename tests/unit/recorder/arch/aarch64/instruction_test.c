/* Compares the agent's decoder with Capstone, and its guesses with a library's own CFI. */
#include <capstone/capstone.h>
#include <fcntl.h>

#include "recorder/agent/patches/guess.h"
#include "recorder/targets/binary.h"
#include "tests/unit/recorder/arch/aarch64/library.h"

static csh capstone;
static cs_insn *expected;
static struct module_file file;
static const char *path;

static void set_up(void)
{
	ck_assert(cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &capstone) == CS_ERR_OK);
	ck_assert(cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK);
	expected = cs_malloc(capstone);
	path = open_library_of_malloc(&file);
}

static void tear_down(void)
{
	module_file_close(&file);
	cs_free(expected, 1);
	cs_close(&capstone);
}

static struct code_bytes section_named(const char *name)
{
	const Elf64_Shdr *names = &file.sections[((const Elf64_Ehdr *)file.bytes)->e_shstrndx];
	const Elf64_Shdr *section = file.sections;
	while (strcmp((const char *)file.bytes + names->sh_offset + section->sh_name, name) != 0)
		ck_assert(++section < file.sections + file.section_count);
	return (struct code_bytes){ file.bytes + section->sh_offset, section->sh_size,
				    section->sh_addr };
}

static bool is_named(const char *start)
{
	return strncmp(expected->mnemonic, start, strlen(start)) == 0;
}

static enum flow expected_flow(void)
{
	if (is_named("ret") || is_named("eret") || is_named("drps"))
		return FLOW_RETURN;
	if (is_named("blr"))
		return FLOW_INDIRECT_CALL;
	if (expected->id == ARM64_INS_BR || is_named("bra"))
		return FLOW_INDIRECT_JUMP;
	if (is_named("b.") || is_named("bc.") || is_named("cb") || is_named("tbz") ||
	    is_named("tbnz"))
		return FLOW_BRANCH;
	return expected->id == ARM64_INS_BL  ? FLOW_CALL
	       : expected->id == ARM64_INS_B ? FLOW_JUMP
					     : FLOW_ON;
}

/* An address is the last operand. A load has one if it has no brackets. */
static uint64_t expected_target(void)
{
	bool is_literal = (is_named("ldr") || is_named("prfm")) && !strchr(expected->op_str, '[');
	bool has_one = instruction_is_direct(&(struct instruction){ .flow = expected_flow() }) ||
		       is_literal || (is_named("adr") && expected->op_str[0] == 'x');
	return has_one ? strtoull(strrchr(expected->op_str, '#') + 1, NULL, 0) : 0;
}

/* The operands end in [base, #offset], with a ! if the base changes, or in [base], #step. */
static bool transfer_agrees(const struct a64_transfer *transfer)
{
	const char *base = strchr(expected->op_str, '[');
	const char *sign = base ? strchr(base, '#') : NULL;
	int64_t number = sign ? (int64_t)strtoull(sign + 1, NULL, 0) : 0;
	bool is_after = sign && strstr(base, "], #");
	return base && transfer->is_load == is_named("ld") &&
	       transfer->base == (base[1] == 's' ? SP_OR_ZERO : strtoul(base + 2, NULL, 10)) &&
	       transfer->step == (is_after || strchr(base, '!') ? number : 0) &&
	       (!transfer->is_of_words ||
		(expected->op_str[0] == 'x' && transfer->offset == (is_after ? 0 : number)));
}

/* False if Capstone does not know the instruction. Check's assertions would take minutes here. */
static bool compare(const uint8_t *bytes, uint64_t address)
{
	struct code_bytes code = { bytes, INSTRUCTION_ALIGNMENT, address };
	struct instruction found;
	struct a64_transfer transfer;
	bool decodes = instruction_decode(code, 0, &found);
	if (!cs_disasm_iter(capstone, &code.bytes, &code.size, &code.address, expected))
		return false;
	bool does_nothing = found.flow == FLOW_FILLER || found.flow == FLOW_LANDING;
	if (!decodes || found.target != expected_target() ||
	    (does_nothing ? FLOW_ON : found.flow) != expected_flow() ||
	    (a64_decode_transfer(a64_word(bytes), &transfer) && !transfer_agrees(&transfer)))
		ck_abort_msg("%08x is %s %s, but was given flow %d and target %lx", a64_word(bytes),
			     expected->mnemonic, expected->op_str, found.flow, found.target);
	return true;
}

START_TEST(the_code_of_a_library_decodes_as_in_capstone)
{
	struct code_bytes text = section_named(".text");
	size_t count = 0;
	for (size_t at = 0; at < text.size; at += INSTRUCTION_ALIGNMENT)
		count += compare(text.bytes + at, text.address + at + (1ULL << 40));
	ck_assert_uint_gt(count, text.size / INSTRUCTION_ALIGNMENT * 95 / 100);
}
END_TEST

START_TEST(random_instructions_decode_as_in_capstone)
{
	uint64_t state = 1;
	size_t count = 0;
	for (int round = 0; round < 200000; round++)
		count += compare((const uint8_t *)&(uint32_t){ next_random(&state) }, 1ULL << 40);
	ck_assert_uint_gt(count, 50000);
}
END_TEST

START_TEST(each_entry_of_the_plt_leads_to_its_relocation)
{
	enum { HEADER_SIZE = 32, ENTRY_SIZE = 16 };

	struct code_bytes plt = section_named(".plt");
	struct code_bytes table = section_named(".rela.plt");
	const Elf64_Rela *relocations = (const void *)table.bytes;
	ck_assert_uint_gt(table.size, 5 * sizeof(*relocations));
	for (size_t index = 0; index < 5; index++)
		ck_assert_uint_eq(code_slot_of_plt_entry(module_file_code(
					  &file, plt.address + HEADER_SIZE + index * ENTRY_SIZE)),
				  relocations[index].r_offset);
}
END_TEST

/* The guess does not look at the CFI, so that can judge it: in turn at calls and anywhere else. */
START_TEST(guesses_agree_with_the_cfi)
{
	static struct catalog catalog;
	static struct binaries binaries = { .catalog = &catalog };
	static struct binary *binary;

	ASSERT_OK(catalog_init(&catalog));
	ASSERT_OK(binaries_acquire(&binaries, open(path, O_RDONLY), path, &binary));
	struct code_bytes text = section_named(".text");
	size_t compared = 0;
	size_t right = 0;
	size_t given_up = 0;
	struct instruction instruction;
	for (size_t at = 0; instruction_decode(text, at, &instruction);
	     at += (size_t)INSTRUCTION_ALIGNMENT * (_i ? 17 : 1)) {
		uint64_t address = text.address + at + (_i ? 0 : INSTRUCTION_ALIGNMENT - 1);
		if (!_i && !instruction_is_call(&instruction))
			continue;
		struct unwind_rule rule = binary_rule(binary, address);
		if (rule.kind != UNWIND_OFFSET || rule.base != UNWIND_BASE_SP)
			continue;
		struct unwind_rule guess = guess_rule(binary_unwind_module(binary), address,
						      &(struct guess_workspace){ 0 });
		compared++;
		given_up += guess.base != UNWIND_BASE_SP;
		/* Until it makes a call, a function has its return address in both places. */
		right += guess.base == UNWIND_BASE_SP && guess.offset == rule.offset &&
			 (guess.return_slot == rule.return_slot ||
			  (_i && guess.return_slot == UNWIND_SLOT_UNCHANGED));
	}
	ck_assert_uint_gt(compared, 1000);
	/* It finds no way out after a call that never returns, and then tries the frame pointer. */
	ck_assert_uint_gt(right, compared * 2 / 3);
	ck_assert_uint_lt(compared - right - given_up, compared / 100);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, set_up, tear_down);
	tcase_add_test(tests, the_code_of_a_library_decodes_as_in_capstone);
	tcase_add_test(tests, random_instructions_decode_as_in_capstone);
	tcase_add_test(tests, each_entry_of_the_plt_leads_to_its_relocation);
	tcase_add_loop_test(tests, guesses_agree_with_the_cfi, 0, 2);
}
