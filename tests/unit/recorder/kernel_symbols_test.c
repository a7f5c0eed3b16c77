#include "recorder/kernel/symbols.h"

#include <string.h>
#include <sys/mman.h>

#include "tests/unit/support/unit.h"

static const char listing[] = "0000000000000000 A fixed_percpu_data\n"
			      "ffffffff81000000 T _stext\n"
			      "ffffffff81000100 T vfs_read\n"
			      "ffffffff81000100 T an_alias\n"
			      "ffffffff810001f0 T __pfx_vfs_write\n"
			      "ffffffff81000200 t vfs_write\n"
			      "ffffffff81000300 T _etext\n"
			      "ffffffff82000000 D jiffies\n"
			      "not a line\n"
			      "ffffffffc0200040 t xfs_read\t[xfs]\n"
			      "ffffffffc0100010 t tun_open\t[tun]\n"
			      "ffffffffc0300000 t bpf_prog_12ab_count\t[bpf]\n"
			      "ffffffffc0400000 t ftrace_trampoline\t[__builtin__ftrace]";
static const char modules[] = "xfs 4096 1 - Live 0xffffffffc0200000 (E)\n"
			      "tun 8192 0 a,b, Live 0xffffffffc0100000\n";

static void read_texts(struct kernel_symbols *symbols, const char *const texts[2])
{
	int files[2];
	char paths[2][32];
	for (int index = 0; index < 2; index++) {
		files[index] = memfd_create("text", 0);
		ck_assert_int_eq(write(files[index], texts[index], strlen(texts[index])),
				 strlen(texts[index]));
		snprintf(paths[index], sizeof(paths[index]), "/proc/self/fd/%d", files[index]);
	}
	ASSERT_OK(kernel_symbols_init(symbols, paths[0], paths[1]));
	close(files[0]);
	close(files[1]);
}

START_TEST(addresses_count_from_their_owner)
{
	static const struct {
		uint64_t address;
		struct kernel_place place;
	} examples[] = {
		{ 0xffffffff81000100, { MODULE_KERNEL, "[kernel]", "vfs_read", 0x100, 0 } },
		{ 0xffffffff810001f4, { MODULE_KERNEL, "[kernel]", "vfs_read", 0x1f4, 0xf4 } },
		{ 0xffffffff810002ff, { MODULE_KERNEL, "[kernel]", "vfs_write", 0x2ff, 0xff } },
		{ 0xffffffffc0200044, { MODULE_KERNEL_MODULE, "xfs", "xfs_read", 0x44, 4 } },
		{ 0xffffffffc0101010, { MODULE_KERNEL_MODULE, "tun", "tun_open", 0x1010, 0x1000 } },
		{ 0xffffffffc0300009, { MODULE_BPF, "bpf", "bpf_prog_12ab_count", 9, 9 } },
	};

	struct kernel_symbols symbols CLEANUP(kernel_symbols_deinit);
	read_texts(&symbols, (const char *[]){ listing, modules });
	for (size_t index = 0; index < ARRAY_LENGTH(examples); index++) {
		const struct kernel_place *expected = &examples[index].place;
		struct kernel_place place;
		ck_assert(kernel_symbols_find(&symbols, examples[index].address, &place));
		ck_assert_int_eq(place.kind, expected->kind);
		ck_assert_str_eq(place.module, expected->module);
		ck_assert_str_eq(place.function, expected->function);
		ck_assert_uint_eq(place.module_address, expected->module_address);
		ck_assert_uint_eq(place.offset, expected->offset);
	}
}

START_TEST(an_address_past_its_owner_gets_no_name)
{
	static const uint64_t addresses[] = { 0x1000, 0xffffffff81000300, 0xffffffff82000001,
					      0xffffffffc0201000, 0xffffffffc0401000 };

	struct kernel_symbols symbols CLEANUP(kernel_symbols_deinit);
	read_texts(&symbols, (const char *[]){ listing, modules });
	struct kernel_place place;
	for (size_t index = 0; index < ARRAY_LENGTH(addresses); index++)
		ck_assert(!kernel_symbols_find(&symbols, addresses[index], &place));
}

START_TEST(hidden_addresses_name_nothing_but_functions_are_listed)
{
	struct kernel_symbols symbols CLEANUP(kernel_symbols_deinit);
	read_texts(&symbols, (const char *[]){ "0000000000000000 T _stext\n",
					       "xfs 4096 1 - Live 0x0000000000000000\n" });
	struct kernel_place place;
	ck_assert(!kernel_symbols_find(&symbols, 0xffffffff81000100, &place));
	ck_assert_uint_eq(symbols.symbols.count, 1);
	ck_assert_str_eq(kernel_symbols_name(&symbols, symbols.symbols.items[0].name), "_stext");
}

void add_tests(TCase *tests)
{
	tcase_add_test(tests, addresses_count_from_their_owner);
	tcase_add_test(tests, an_address_past_its_owner_gets_no_name);
	tcase_add_test(tests, hidden_addresses_name_nothing_but_functions_are_listed);
}
