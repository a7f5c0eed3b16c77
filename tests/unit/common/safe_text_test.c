#include "common/safe_text.h"
#include "tests/unit/support/unit.h"

START_TEST(every_character_is_read_as_it_was_written)
{
	size_t count = 0;
	size_t wrong = 0;
	for (uint32_t character = 0; character <= UTF8_INVALID; character++) {
		char text[5] = "";
		char *end = text;
		const char *at = text;
		if (!utf8_put(&end, character))
			continue;
		count++;
		wrong += utf8_next(&at) != character || at != end;
	}
	ck_assert_uint_eq(wrong, 0);
	ck_assert_uint_eq(count, 1112064); /* Unicode's scalar values */
}
END_TEST

START_TEST(what_a_terminal_would_obey_is_escaped)
{
	static const char *const cases[][2] = {
		{ "caf\xc3\xa9 \xf0\x9f\x8e\x9e", "caf\xc3\xa9 \xf0\x9f\x8e\x9e" },
		{ "\033[2J\n\177", "\\x1b[2J\\x0a\\x7f" },
		{ "\xc2\x9b", "\\xc2\\x9b" }, /* CSI, a C1 code */
		{ "\x9b", "\\x9b" }, /* the same on an 8-bit terminal */
		{ "\xe2\x80\xae\xe2\x80\xac", "\\xe2\\x80\\xae\\xe2\\x80\\xac" }, /* an override */
		{ "\xe2\x81\xa6\xe2\x81\xa9", "\\xe2\\x81\\xa6\\xe2\\x81\\xa9" }, /* an isolate */
		{ "\xc0\x9b", "\\xc0\\x9b" }, /* an overlong ESC */
		{ "cut\xe2\x80", "cut\\xe2\\x80" },
	};
	for (size_t index = 0; index < ARRAY_LENGTH(cases); index++) {
		const char *text = cases[index][0];
		char safe[64];
		size_t length = text_escape(&text, safe, sizeof(safe));
		ck_assert_str_eq(safe, cases[index][1]);
		ck_assert_uint_eq(length, strlen(safe));
		ck_assert_str_eq(text, "");
	}
}
END_TEST

START_TEST(a_character_that_does_not_fit_is_left_for_the_next_call)
{
	const char *text = "a\xc2\x9b\xc3\xa9";
	char safe[9];
	static const char *const pieces[] = { "a", "\\xc2\\x9b", "\xc3\xa9" };
	for (size_t index = 0; index < ARRAY_LENGTH(pieces); index++) {
		text_escape(&text, safe, sizeof(safe));
		ck_assert_str_eq(safe, pieces[index]);
	}
}
END_TEST

void add_tests(TCase *tests)
{
	tcase_add_test(tests, every_character_is_read_as_it_was_written);
	tcase_add_test(tests, what_a_terminal_would_obey_is_escaped);
	tcase_add_test(tests, a_character_that_does_not_fit_is_left_for_the_next_call);
}
