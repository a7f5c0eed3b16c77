#include <regex.h>
#include <string.h>

#include "analyzer/models/suppressions.h"
#include "tests/unit/support/unit.h"

static void random_text(uint64_t *random, const char *alphabet, size_t least, char *text)
{
	size_t length = least + next_random(random) % 6;
	for (size_t index = 0; index < length; index++)
		text[index] = alphabet[next_random(random) % strlen(alphabet)];
	text[length] = 0;
}

START_TEST(patterns_agree_with_regular_expressions)
{
	uint64_t random = 1;
	for (int round = 0; round < 1000; round++) {
		char middle[8];
		char pattern[16];
		char expression[32];
		random_text(&random, "ab*", round % 4 == 2, middle); /* a lone $ fits nothing */
		snprintf(pattern, sizeof(pattern), "%s%s%s", round & 1 ? "^" : "", middle,
			 round & 2 ? "$" : "");
		char *end = expression;
		for (const char *at = pattern; *at; at++)
			end = *at == '*' ? mempcpy(end, ".*", 2) : mempcpy(end, at, 1);
		*end = 0;

		regex_t oracle CLEANUP(regfree);
		ck_assert_int_eq(regcomp(&oracle, expression, REG_EXTENDED | REG_NOSUB), 0);
		for (int trial = 0; trial < 20; trial++) {
			char text[8];
			random_text(&random, "ab", 1, text);
			if (pattern_matches(pattern, text) != !regexec(&oracle, text, 0, NULL, 0))
				ck_abort_msg("'%s' is wrong about '%s'", pattern, text);
		}
	}
}
END_TEST

START_TEST(a_dollar_within_a_pattern_ends_it_or_stands_for_itself)
{
	ck_assert(pattern_matches("Outer$Inner", "make_Outer"));
	ck_assert(pattern_matches("Outer$Inner", "Outer$Inner::run"));
	ck_assert(pattern_matches("^Outer$Inner$", "Outer$Inner"));
	ck_assert(!pattern_matches("Outer$Inner", "Outer::run"));
	ck_assert(!pattern_matches("$Inner", "Outer"));
	ck_assert(!pattern_matches("$", "Outer"));
}
END_TEST

START_TEST(any_bytes_give_patterns_or_an_error)
{
	static const char *const pieces[] = {
		"leak:", "leak",	 ":",	     "\n",	 "\r",	     "#", " ",
		"x",	 "\xef\xbb\xbf", "\xc2\xa0", "\xff\xfe", "\xfe\xff", ""
	};
	uint64_t random = 2;
	int accepted = 0;
	for (int round = 0; round < 20000; round++) {
		struct buffer file CLEANUP(buffer_deinit) = { 0 };
		for (uint64_t count = next_random(&random) % 7; count; count--) {
			const char *piece = pieces[next_random(&random) % ARRAY_LENGTH(pieces)];
			buffer_put(&file, piece, MAX(strlen(piece), 1));
		}
		struct suppressions suppressions CLEANUP(suppressions_deinit) = { 0 };
		struct error *error AUTO_ERROR =
			suppressions_parse(&suppressions, "file", file.bytes, file.size);
		VECTOR_FOR_EACH(suppression, &suppressions.list) {
			accepted++;
			ck_assert(*suppression->pattern && !strpbrk(suppression->pattern, "\r\n"));
		}
		if (error && strncmp(error_message(error), "file", 4) != 0)
			ck_abort_msg("'%s' does not name the file", error_message(error));
	}
	ck_assert_int_gt(accepted, 100);
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, patterns_agree_with_regular_expressions);
	tcase_add_test(tests, a_dollar_within_a_pattern_ends_it_or_stands_for_itself);
	tcase_add_test(tests, any_bytes_give_patterns_or_an_error);
}
