/* The kernel's symbols are read again only when a frame needs it, as events pile up meanwhile. */
#include "recorder/stacks/kernel_names.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mman.h>

#include "recorder/system/clock.h"
#include "tests/unit/support/unit.h"

/* So long ago that the limit on how often they are read does not apply. */
enum { LONG_AGO = 1 };

static struct catalog catalog;

static void create_catalog(void)
{
	ASSERT_OK(catalog_init(&catalog));
}

static void destroy_catalog(void)
{
	catalog_deinit(&catalog);
}

static void read_long_ago(struct kernel_names *names)
{
	ASSERT_OK(kernel_names_update(names, clock_now()));
	names->read_at = LONG_AGO;
}

static const char *name_at(struct kernel_names *names, uint64_t address)
{
	uint32_t frame;
	bool lasting = true;
	ASSERT_OK(kernel_names_find(names, &catalog, address, clock_now(), &frame, &lasting));
	return catalog_string(&catalog, catalog_frame(&catalog, frame)->name);
}

/* Returns the address of its code. It is attached to nothing, and goes with the test's process. */
static uint64_t load_program(const char *name)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					 { .code = BPF_JMP | BPF_EXIT } };
	int program = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, name, "GPL", code,
				    ARRAY_LENGTH(code), NULL);
	uint64_t address = 0;
	struct bpf_prog_info info = { .nr_jited_ksyms = 1, .jited_ksyms = (uintptr_t)&address };
	ck_assert_int_eq(bpf_obj_get_info_by_fd(program, &info, &(uint32_t){ sizeof(info) }), 0);
	return address;
}

START_TEST(a_new_program_matters_only_for_its_own_frames)
{
	struct kernel_names names CLEANUP(kernel_names_deinit) = { 0 };
	uint64_t known = load_program("known");
	read_long_ago(&names);
	uint64_t later = load_program("later");

	ck_assert_ptr_nonnull(strstr(name_at(&names, known), "_known"));
	ck_assert_uint_eq(names.read_at, LONG_AGO);
	ck_assert_ptr_nonnull(strstr(name_at(&names, later), "_later"));
}

static const uint64_t in_module = 0x10000;
static const uint64_t in_trampoline = 0x20000;

static void make_up_symbols(struct kernel_names *names)
{
	int file AUTO_CLOSE = memfd_create("kallsyms", 0);
	dprintf(file, "10000 t xfs_read\t[xfs]\n20000 t ftrace_trampoline\t[__builtin__ftrace]\n");
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	read_long_ago(names);
	kernel_symbols_deinit(&names->symbols);
	ASSERT_OK(kernel_symbols_init(&names->symbols, path, "/dev/null"));
}

START_TEST(a_new_program_leaves_modules_as_they_are_but_not_trampolines)
{
	struct kernel_names names CLEANUP(kernel_names_deinit) = { 0 };
	make_up_symbols(&names);
	names.programs_fingerprint++;

	ck_assert_str_eq(name_at(&names, in_module), "xfs_read");
	ck_assert_uint_eq(names.read_at, LONG_AGO);
	ck_assert_str_eq(name_at(&names, in_trampoline), "");
	ck_assert_uint_ne(names.read_at, LONG_AGO);
}

START_TEST(a_new_module_may_lie_where_another_was)
{
	struct kernel_names names CLEANUP(kernel_names_deinit) = { 0 };
	make_up_symbols(&names);
	names.modules_fingerprint++;

	ck_assert_str_eq(name_at(&names, in_module), "");
	ck_assert_uint_ne(names.read_at, LONG_AGO);
}

void add_tests(TCase *tests)
{
	tcase_add_checked_fixture(tests, create_catalog, destroy_catalog);
	/* Only root may list BPF programs and see their addresses. */
	if (geteuid() == 0)
		tcase_add_test(tests, a_new_program_matters_only_for_its_own_frames);
	tcase_add_test(tests, a_new_program_leaves_modules_as_they_are_but_not_trampolines);
	tcase_add_test(tests, a_new_module_may_lie_where_another_was);
}
