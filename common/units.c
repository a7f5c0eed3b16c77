#include "common/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

struct unit {
	const char *spellings; /* each between spaces; two spaces in a row allow a bare number */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "  b byte bytes ", 1 }, { " k kb ki kib ", KIB },	   { " m mb mi mib ", MIB },
	{ " g gb gi gib ", GIB }, { " t tb ti tib ", 1024 * GIB }, { NULL, 0 },
};

static const struct unit duration_units[] = {
	{ " ns nsec ", 1 },
	{ " us usec \xc2\xb5s \xce\xbcs ", MICROSECOND },
	{ " ms msec ", MILLISECOND },
	{ "  s sec secs second seconds ", SECOND },
	{ " m min mins minute minutes ", MINUTE },
	{ " h hr hrs hour hours ", HOUR },
	{ " d day days ", 24 * HOUR },
	{ NULL, 0 },
};

static uint64_t find_factor(const struct unit *units, const char *name, size_t length)
{
	char word[16];
	if (length > sizeof(word) - 3)
		return 0;
	snprintf(word, sizeof(word), " %.*s ", (int)length, name);
	for (; units->spellings; units++) {
		if (strcasestr(units->spellings, word))
			return units->factor;
	}
	return 0;
}

/* Reads one number and its unit, and moves *text past them. */
static bool read_term(const char **text, const struct unit *units, long double *value, bool *bare)
{
	const char *at = *text + strspn(*text, " \t");
	long double number = 0;
	long double divisor = 1;
	bool digits = false;
	for (bool fraction = false; isdigit((unsigned char)*at) || (*at == '.' && !fraction);
	     at++) {
		if (*at == '.') {
			fraction = true;
			continue;
		}
		digits = true;
		number = number * 10 + (*at - '0');
		divisor *= fraction ? 10 : 1;
	}

	at += strspn(at, " \t");
	size_t length = strcspn(at, " \t.0123456789");
	uint64_t factor = find_factor(units, at, length);
	*value = number * factor / divisor;
	*bare = length == 0;
	*text = at + length + strspn(at + length, " \t");
	return digits && factor;
}

static struct error *round_to_integer(const char *text, long double value, uint64_t *result)
{
	if (!(value < (long double)INT64_MAX))
		return error_create("'%s' is too large", text);
	*result = (uint64_t)(value + 0.5L);
	return NULL;
}

struct error *parse_size(const char *text, uint64_t *bytes)
{
	const char *rest = text;
	long double value;
	bool bare;
	if (!read_term(&rest, size_units, &value, &bare) || *rest)
		return error_create("'%s' is not a size: write it like 4096, 512K or 1.5GiB", text);
	return round_to_integer(text, value, bytes);
}

struct error *parse_duration(const char *text, uint64_t *nanoseconds)
{
	const char *rest = text;
	long double total = 0;
	do {
		bool first = rest == text;
		long double value;
		bool bare;
		/* "1h30" could mean minutes or seconds, so only a lone number may lack a unit. */
		if (!read_term(&rest, duration_units, &value, &bare) || (bare && (!first || *rest)))
			return error_create(
				"'%s' is not a duration: write it like 200ms, 30s or 2min", text);
		total += value;
	} while (*rest);
	return round_to_integer(text, total, nanoseconds);
}

struct error *parse_count(const char *text, uint64_t least, uint64_t most, uint64_t *count)
{
	char *end;
	errno = 0;
	*count = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || *count < least || *count > most)
		return error_create("'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
				    least, most);
	return NULL;
}

/* A value below 100 gets one decimal and a larger one none, so that about three digits show. */
static struct unit_text format_scaled(double value, const char *unit)
{
	struct unit_text result;
	snprintf(result.text, sizeof(result.text), "%.*f %s", value < 99.95, value, unit);
	return result;
}

static struct unit_text format_whole(uint64_t value, const char *unit)
{
	struct unit_text result;
	snprintf(result.text, sizeof(result.text), "%" PRIu64 " %s", value, unit);
	return result;
}

struct unit_text format_size(uint64_t bytes)
{
	static const char *const names[] = { "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	if (bytes < KIB)
		return format_whole(bytes, "B");
	double value = (double)bytes / KIB;
	size_t unit = 0;
	for (; value >= 1023.5 && unit + 1 < ARRAY_LENGTH(names); unit++)
		value /= KIB;
	return format_scaled(value, names[unit]);
}

struct unit_text format_duration(uint64_t nanoseconds)
{
	double value = (double)nanoseconds;
	if (nanoseconds < MICROSECOND)
		return format_whole(nanoseconds, "ns");
	if (value < 999.5 * MICROSECOND)
		return format_scaled(value / MICROSECOND, "us");
	if (value < 999.5 * MILLISECOND)
		return format_scaled(value / MILLISECOND, "ms");
	if (nanoseconds < 2 * MINUTE)
		return format_scaled(value / SECOND, "s");
	if (nanoseconds < 2 * HOUR)
		return format_scaled(value / MINUTE, "min");
	return format_scaled(value / HOUR, "h");
}

struct unit_text format_count(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct unit_text result = { "" };
	char *at = result.text;
	for (int index = 0; index < length; index++) {
		if (index && (length - index) % 3 == 0)
			*at++ = ',';
		*at++ = digits[index];
	}
	return result;
}

struct unit_text format_counted(uint64_t count, const char *noun)
{
	struct unit_text result = format_count(count);
	size_t length = strlen(result.text);
	snprintf(result.text + length, sizeof(result.text) - length, " %s%s", noun,
		 count == 1 ? "" : "s");
	return result;
}
