#include "common/option_values.h"
#include "common/string_printf.h"
#include "tests/unit/support/unit.h"

struct values {
	const char *output;
	const char *frequency;
	const char *scan;
	uint64_t size;
	unsigned of;
};

static const char *cost(unsigned index)
{
	return (const char *[]){ "leaked", "peak", NULL }[index];
}

#define INTO(reader, field) .read = (reader), .member = offsetof(struct values, field)

enum { HEADING, ALL, HELP, OBJECTS, OF, OUTPUT, FREQUENCY, SCAN, SIZE, ROW_COUNT };

static const struct option_row rows[] = {
	[HEADING] = { .help = "Options" },
	[ALL] = { .name = "all", .letter = 'a', .is_drastic = true },
	[HELP] = { .name = "help", .letter = 'h' },
	[OBJECTS] = { .name = "objects" },
	[OF] = { "of", "", "COST", INTO(read_choice, of), .choice = cost },
	[OUTPUT] = { "output", "", "FILE", INTO(read_text, output), .letter = 'o' },
	[FREQUENCY] = { "frequency", "", "HZ", INTO(read_text, frequency), .letter = 'F' },
	[SCAN] = { "scan", "", "[=INTERVAL]", INTO(read_text, scan) },
	[SIZE] = { "size", "", "SIZE", INTO(read_size, size), .least = "4K", .most = "1G" },
};

static const struct option_table strict = { "test", rows, ROW_COUNT, .runs_command = true };
static const struct option_table lenient = { "test", rows, ROW_COUNT, .any_dashes = true };

static struct values values;
static uint64_t given;
static ptrdiff_t words_read;

static struct error *parse(const struct option_table *table, char *first, char *second)
{
	char *words[] = { first, second, NULL };
	char *const *next = words;
	values = (struct values){ 0 };
	given = 0;
	struct error *error = option_parse(table, &next, &values, &given);
	words_read = next - words;
	return error;
}

START_TEST(a_value_is_joined_or_follows)
{
	const struct option_table *table = _i ? &strict : &lenient;
	static char *const joined[][2] = {
		{ "--output=x", "x" }, { "-o=x", "x" },	   { "-ox", "x" },
		{ "-ofile", "file" },  { "-o-", "-" },	   { "-ooutput", "output" },
		{ "-osize", "size" },  { "-oa=b", "a=b" }, { "--output==", "=" },
	};
	for (size_t index = 0; index < ARRAY_LENGTH(joined); index++) {
		ASSERT_OK(parse(table, joined[index][0], "operand"));
		ck_assert_str_eq(values.output, joined[index][1]);
		ck_assert(words_read == 1 && given == 1 << OUTPUT);
	}
	ASSERT_OK(parse(table, "-F99", NULL));
	ck_assert_str_eq(values.frequency, "99");
	ASSERT_OK(parse(table, "-o", "--all"));
	ck_assert_str_eq(values.output, "--all");
	ck_assert(words_read == 2 && given == 1 << OUTPUT);
	ASSERT_FAILS(parse(table, "-o", NULL), "-o needs a value: --output FILE");
	ASSERT_FAILS(parse(table, "--objects=1", NULL), "--objects takes no value");
	ASSERT_FAILS(parse(table, "-a=0", NULL), "-a takes no value");
}
END_TEST

START_TEST(an_optional_value_only_follows_an_equals_sign)
{
	ASSERT_OK(parse(&strict, "--scan=5s", NULL));
	ck_assert_str_eq(values.scan, "5s");
	ASSERT_OK(parse(&strict, "--scan", "5s"));
	ck_assert(!values.scan && words_read == 1 && given == 1 << SCAN);
}
END_TEST

START_TEST(a_mistyped_name_is_not_a_letter_and_a_value)
{
	const struct option_table *table = _i ? &strict : &lenient;
	ASSERT_FAILS(parse(table, "-object", NULL), "'-object': did you mean --objects?");
	ASSERT_FAILS(parse(table, "-outptu=x", NULL), "did you mean --output?");
	ASSERT_FAILS(parse(table, "-out", "x"), "did you mean --output?");
	ASSERT_FAILS(parse(table, "-hlep", NULL), "did you mean --help?");
}
END_TEST

START_TEST(no_slip_leads_to_a_drastic_option)
{
	static char *const slips[] = { "--wall", "--a", "--al", "--alll", "--All",
				       "-all",	 "-ah", "-ha",	"---all", "--=" };
	for (size_t index = 0; index < ARRAY_LENGTH(slips); index++) {
		char *message AUTO_FREE = string_printf("'%s': see 'test --help'", slips[index]);
		ASSERT_FAILS(parse(&strict, slips[index], NULL), message);
		ck_assert_uint_eq(given, 0);
	}
}
END_TEST

START_TEST(an_abbreviation_is_only_suggested_and_another_word_is_not)
{
	ASSERT_FAILS(parse(&lenient, "--freq", "9"), "did you mean --frequency?");
	ASSERT_FAILS(parse(&lenient, "--resize", "9"), "see 'test --help'");
}
END_TEST

START_TEST(the_table_decides_on_dashes)
{
	ASSERT_OK(parse(&lenient, "-of", "PEAK"));
	ck_assert(values.of == 1 && words_read == 2 && given == 1 << OF);
	ASSERT_OK(parse(&lenient, "---objects", NULL));
	ck_assert_uint_eq(given, 1 << OBJECTS);
	ASSERT_FAILS(parse(&strict, "-objects", NULL), "did you mean --objects?");
	ASSERT_OK(parse(&lenient, "-o", "--"));
	ASSERT_FAILS(parse(&strict, "-o", "--"), "needs a value");
}
END_TEST

START_TEST(bounds_are_inclusive)
{
	ASSERT_OK(parse(&strict, "--size", "4096"));
	ASSERT_OK(parse(&strict, "--size", "1GiB"));
	ASSERT_FAILS(parse(&strict, "--size", "4095"), "--size: '4095' is not between 4K and 1G");
	ASSERT_FAILS(parse(&strict, "--size", "1025M"), "is not between");
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_loop_test(tests, a_value_is_joined_or_follows, 0, 2);
	tcase_add_test(tests, an_optional_value_only_follows_an_equals_sign);
	tcase_add_loop_test(tests, a_mistyped_name_is_not_a_letter_and_a_value, 0, 2);
	tcase_add_test(tests, no_slip_leads_to_a_drastic_option);
	tcase_add_test(tests, an_abbreviation_is_only_suggested_and_another_word_is_not);
	tcase_add_test(tests, the_table_decides_on_dashes);
	tcase_add_test(tests, bounds_are_inclusive);
}
