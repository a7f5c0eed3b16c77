/* Unwind rules and exit instructions of the system's libraries, against binutils. */
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>

#include "common/map.h"
#include "common/starts_with.h"
#include "recorder/agent/patches/guess.h"
#include "recorder/uprobes/code.h"
#include "tests/unit/support/unit.h"

#ifdef __x86_64__
#include "tests/unit/recorder/arch/x86_64/listings.h"
#else
#include "tests/unit/recorder/arch/aarch64/listings.h"
#endif

static const char *const libraries[] = { "libc.so.6", "libstdc++.so.6" };

static struct catalog catalog;
static struct binaries binaries = { .catalog = &catalog };

static int library_file;

static struct binary *open_library(const char *name)
{
	struct link_map *map;
	void *handle = dlopen(name, RTLD_LAZY);
	ck_assert(handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0);
	library_file = open(map->l_name, O_RDONLY);
	struct binary *binary;
	ASSERT_OK(catalog_init(&catalog));
	ASSERT_OK(binaries_acquire(&binaries, dup(library_file), name, &binary));
	return binary;
}

/* Under an emulator, the library's path means nothing to the tool. */
static FILE *run_tool(const char *tool)
{
	char command[300];
	snprintf(command, sizeof(command), TOOL_PREFIX "%s /dev/fd/%d", tool, library_file);
	FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c): both parts are constants */
	ck_assert_ptr_nonnull(output);
	return output;
}

enum { MAX_COLUMNS = 24 };

static int split(char *line, char *words[MAX_COLUMNS])
{
	int count = 0;
	char *rest;
	for (char *word = strtok_r(line, " \n", &rest); word && count < MAX_COLUMNS;
	     word = strtok_r(NULL, " \n", &rest))
		words[count++] = word;
	return count;
}

/* readelf writes "c-16" for a saved register, and "u" for one that has no rule yet. */
static bool slot_agrees(int slot, const char *cell)
{
	if (cell[0] == 'c')
		return slot * 8 == strtol(cell + 1, NULL, 10);
	return cell[0] == 'u' ? slot >= UNWIND_SLOT_LOST : true;
}

static bool row_agrees(struct unwind_rule rule, char **titles, char **cells, int count)
{
	char frame[32];
	snprintf(frame, sizeof(frame), "%s%+d", base_names[rule.base], rule.offset);
	bool agrees = rule.kind == UNWIND_OFFSET && strcmp(frame, cells[1]) == 0;
	for (int column = 2, slot; column < count; column++) {
		if (slot_in_column(rule, titles[column], &slot))
			agrees &= slot_agrees(slot, cells[column]);
	}
	return agrees;
}

static bool fits_a_rule(char **titles, char **cells, int count)
{
	bool has_base = false;
	for (size_t base = 0; base < ARRAY_LENGTH(base_names); base++)
		has_base |= base_names[base] && starts_with(cells[1], base_names[base]);
	for (int column = 2; column < count; column++) {
		if (strcmp(titles[column], "ra") == 0 && !is_plain_return(cells[column]))
			return false;
	}
	return has_base;
}

START_TEST(rules_agree_with_readelf)
{
	struct binary *binary = open_library(libraries[_i]);
	FILE *table = run_tool("readelf -W --debug-dump=frames-interp,no-follow-links");
	char line[512];
	char title_line[512];
	char *titles[MAX_COLUMNS];
	char *cells[MAX_COLUMNS];
	int columns = 0;
	uint64_t function_end = 0;
	size_t compared = 0;
	while (fgets(line, sizeof(line), table)) {
		if (strstr(line, " FDE ") || strstr(line, " CIE ")) {
			const char *range = strstr(line, "..");
			function_end = range ? strtoull(range + 2, NULL, 16) : 0;
			columns = 0;
		} else if (strstr(line, " LOC ")) {
			columns = split(memcpy(title_line, line, sizeof(line)), titles);
		} else if (columns > 2 && split(line, cells) == columns) {
			uint64_t address = strtoull(cells[0], NULL, 16);
			if (address >= function_end || !fits_a_rule(titles, cells, columns))
				continue;
			if (!row_agrees(binary_rule(binary, address), titles, cells, columns))
				ck_abort_msg("the rule at %#" PRIx64 " differs", address);
			compared++;
		}
	}
	ck_assert_int_eq(pclose(table), 0);
	ck_assert_uint_gt(compared, 10000);
}
END_TEST

/* The guess does not look at the CFI, so that can judge it at each of a library's calls. */
START_TEST(guesses_agree_with_the_cfi)
{
	struct binary *binary = open_library(libraries[_i]);
	FILE *listing = run_tool("objdump -d --no-show-raw-insn");
	size_t compared = 0;
	size_t right = 0;
	size_t given_up = 0;
	bool follows_call = false;
	for (char line[4096], *rest; fgets(line, sizeof(line), listing);) {
		uint64_t address = strtoull(line, &rest, 16) - 1;
		if (line[0] != ' ' || rest[0] != ':')
			continue;
		struct unwind_rule rule =
			follows_call ? binary_rule(binary, address) : (struct unwind_rule){ 0 };
		follows_call = strstr(rest, "\t" CALL_MNEMONIC);
		if (rule.kind != UNWIND_OFFSET || rule.base != UNWIND_BASE_SP)
			continue;
		struct unwind_rule guess = guess_rule(binary_unwind_module(binary), address,
						      &(struct guess_workspace){ 0 });
		compared++;
		given_up += guess.base != UNWIND_BASE_SP;
		right += guess.base == UNWIND_BASE_SP && guess.offset == rule.offset;
	}
	ck_assert_int_eq(pclose(listing), 0);
	ck_assert_uint_gt(compared, 5000);
	/* It finds no way out after a call that never returns, and then tries the frame pointer. */
	ck_assert_uint_gt(right, compared * 2 / 3);
	ck_assert_uint_lt(compared - right - given_up, compared / 100);
}
END_TEST

/* A probe anywhere but on the first byte of an instruction would corrupt the target. */
START_TEST(exits_are_instructions_that_objdump_shows)
{
	struct binary *binary = open_library(libraries[_i]);
	struct map mnemonics CLEANUP(map_deinit) = { 0 };
	FILE *listing = run_tool("objdump -d --no-show-raw-insn");
	for (char line[4096], *rest; fgets(line, sizeof(line), listing);) {
		uint64_t address = strtoull(line, &rest, 16);
		if (line[0] == ' ' && rest[0] == ':')
			ASSERT_OK(map_set(&mnemonics, address,
					  strstr(rest, "\tret") || strstr(rest, "repz ret")));
	}
	ck_assert_int_eq(pclose(listing), 0);

	const struct elf_symbol *symbols;
	size_t count;
	size_t returns = 0;
	ASSERT_OK(elf_file_functions(binary->elf, &symbols, &count));
	for (size_t index = 0; index < count; index += 7) {
		struct function_code code CLEANUP(function_code_deinit) = { 0 };
		ASSERT_OK(function_code_read(binary, symbols[index].address, &code));
		ck_assert_msg(map_find(&mnemonics, code.entry), "%s", symbols[index].name);
		VECTOR_FOR_EACH(exit, &code.exits) {
			const struct map_entry *instruction = map_find(&mnemonics, exit->address);
			if (!instruction || instruction->value != (exit->kind == EXIT_RETURN))
				ck_abort_msg("no such exit at %#" PRIx64, exit->address);
			returns += exit->kind == EXIT_RETURN;
		}
	}
	ck_assert_uint_gt(returns, 300);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, rules_agree_with_readelf, 0, ARRAY_LENGTH(libraries));
	tcase_add_loop_test(tests, guesses_agree_with_the_cfi, 0, ARRAY_LENGTH(libraries));
	tcase_add_loop_test(tests, exits_are_instructions_that_objdump_shows, 0,
			    ARRAY_LENGTH(libraries));
}
