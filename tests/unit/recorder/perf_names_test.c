#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "recorder/kernel/perf_names.h"
#include "tests/unit/support/unit.h"

static char folder[] = "/tmp/reel-pmus-XXXXXX";

/* A PMU as sysfs describes AMD's, whose event number is split over two ranges of bits. */
static void describe_pmu(void)
{
	static const char *const files[][2] = {
		{ "cpu", NULL },
		{ "cpu/type", "11" },
		{ "cpu/format", NULL },
		{ "cpu/format/event", "config:0-7,32-35" },
		{ "cpu/format/umask", "config:8-15" },
		{ "cpu/format/edge", "config:18" },
		{ "cpu/format/ldlat", "config1:0-15" },
		{ "cpu/events", NULL },
		{ "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3" },
		{ "cpu/events/mem-loads.scale", "2" },
	};
	ck_assert_ptr_nonnull(mkdtemp(folder));
	for (size_t index = 0; index < ARRAY_LENGTH(files); index++) {
		char path[PATH_MAX];
		snprintf(path, sizeof(path), "%s/%s", folder, files[index][0]);
		FILE *file AUTO_FCLOSE = files[index][1] ? fopen(path, "we") : NULL;
		ck_assert(file ? fprintf(file, "%s\n", files[index][1]) > 0 : !mkdir(path, 0700));
	}
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
	(void)file;
	(void)kind;
	(void)walk;
	return remove(path);
}

static void remove_pmu(void)
{
	nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static struct perf_event_attr parse(const char *name)
{
	struct perf_event_attr attributes;
	ASSERT_OK(event_name_parse_in(folder, name, &attributes));
	return attributes;
}

START_TEST(names_select_their_events)
{
	static const struct {
		const char *name;
		uint32_t type;
		uint64_t config;
		uint64_t config1;
	} examples[] = {
		{ "cycles", 0, 0, 0 },
		{ "branch-misses", 0, 5, 0 },
		{ "ref-cycles", 0, 9, 0 },
		{ "cs", 1, 3, 0 },
		{ "page-faults:u", 1, 2, 0 },
		{ "L1-dcache-load-misses", 3, 0x10000, 0 },
		{ "llc-stores", 3, 0x102, 0 },
		{ "dTLB-prefetch-misses", 3, 0x10203, 0 },
		{ "r1a8", 4, 0x1a8, 0 },
		{ "cpu/event=0x13c,umask=2,edge/", 11, 0x10004023c, 0 },
		{ "cpu/config=7,config1=9/u", 11, 7, 9 },
		{ "cpu/mem-loads,ldlat=30/:p", 11, 0x1cd, 30 },
		{ "mem-loads:pp", 11, 0x1cd, 3 },
	};
	for (size_t index = 0; index < ARRAY_LENGTH(examples); index++) {
		struct perf_event_attr event = parse(examples[index].name);
		ck_assert_msg(event.type == examples[index].type &&
				      event.config == examples[index].config &&
				      event.config1 == examples[index].config1,
			      "%s", examples[index].name);
	}
}
END_TEST

START_TEST(modifiers_choose_privilege_and_precision)
{
	struct perf_event_attr event = parse("cycles");
	ck_assert(!event.exclude_user && !event.exclude_kernel && !event.precise_ip);
	event = parse("cycles:upp");
	ck_assert(!event.exclude_user && event.exclude_kernel && event.precise_ip == 2);
	event = parse("cpu/event=1/kppp");
	ck_assert(event.exclude_user && !event.exclude_kernel && event.precise_ip == 3);
}
END_TEST

START_TEST(mistakes_are_named)
{
	static const char *const examples[][2] = {
		{ "", "is empty" },
		{ "cylces", "unknown event 'cylces'; did you mean cycles?" },
		{ "LLC-load-miss", "did you mean LLC-load-misses?" },
		{ "mem-laods", "did you mean mem-loads?" },
		{ "mem-loads.scale", "unknown event" },
		{ "zzz", "perf list shows the names" },
		{ "r", "unknown event" },
		{ "r12345678901234567", "unknown event" },
		{ "cycles:x", "unknown modifier 'x'" },
		{ "cycles:pppp", "unknown modifier" },
		{ "cpuu/event=1/", "unknown PMU 'cpuu'; did you mean cpu?" },
		{ "*/event=1/", "unknown PMU" },
		{ "cpu/event=1", "closing slash" },
		{ "cpu//", "unknown event or term" },
		{ "cpu/umsak=1/", "did you mean umask?" },
		{ "cpu/umask=256/", "the value of umask is too large" },
		{ "cpu/umask=-1/", "umask needs a number" },
	};
	struct perf_event_attr event;
	for (size_t index = 0; index < ARRAY_LENGTH(examples); index++)
		ASSERT_FAILS(event_name_parse_in(folder, examples[index][0], &event),
			     examples[index][1]);
}
END_TEST

START_TEST(a_list_is_split_outside_slashes)
{
	ck_assert_uint_eq(event_name_length("cs,faults"), 2);
	ck_assert_uint_eq(event_name_length("cpu/event=1,edge/u,cs"), 18);
	ck_assert_uint_eq(event_name_length("cpu/a,b"), 7);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_unchecked_fixture(tests, describe_pmu, remove_pmu);
	tcase_add_test(tests, names_select_their_events);
	tcase_add_test(tests, modifiers_choose_privilege_and_precision);
	tcase_add_test(tests, mistakes_are_named);
	tcase_add_test(tests, a_list_is_split_outside_slashes);
}
