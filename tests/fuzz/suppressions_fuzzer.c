/* The parser takes any bytes, and each pattern that it yields matches as fnmatch says it should. */
#include <fnmatch.h>

#include "analyzer/models/suppressions.h"
#include "tests/fuzz/fuzzer.h"

/* The pattern ends at `end`, where there is either an anchor or nothing. */
static bool matches_as_glob(const char *pattern, const char *end, const char *text)
{
	struct buffer glob CLEANUP(buffer_deinit) = { 0 };
	if (*pattern == '^')
		pattern++;
	else if (pattern != end)
		buffer_put_byte(&glob, '*');
	for (; pattern < end; pattern++) {
		if (*pattern != '*')
			buffer_put_byte(&glob, '\\');
		buffer_put_byte(&glob, *pattern);
	}
	buffer_printf(&glob, "%s", *end ? "" : "*");
	return fnmatch((const char *)glob.bytes, text, 0) == 0;
}

static bool matches_in_either_reading(const char *pattern, const char *text)
{
	const char *end = pattern + strlen(pattern);
	return matches_as_glob(pattern, strchrnul(pattern, '$'), text) ||
	       matches_as_glob(pattern, end - (end[-1] == '$'), text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct suppressions suppressions CLEANUP(suppressions_deinit) = { 0 };
	error_destroy(suppressions_parse(&suppressions, "file", data, size));
	const char *text = "std::vector<int>::push_back";
	VECTOR_FOR_EACH(suppression, &suppressions.list) {
		const char *pattern = suppression->pattern;
		REQUIRE(*pattern && !strpbrk(pattern, "\r\n"));
		REQUIRE(pattern_matches(pattern, text) == matches_in_either_reading(pattern, text));
		text = pattern;
	}
	return 0;
}
