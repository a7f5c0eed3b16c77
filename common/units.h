/* Sizes, durations and counts, read as people type them and written as people read them. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

/* Times are in nanoseconds throughout. */
#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)

/* Reads a size such as "4096", "512K", "1.5GiB" or "2 MB". Every multiple is binary. */
MUST_CHECK struct error *parse_size(const char *text, uint64_t *bytes);

/* Reads a duration such as "200ms", "2min" or "1h30m". A bare number is seconds. */
MUST_CHECK struct error *parse_duration(const char *text, uint64_t *nanoseconds);

/* Reads a whole decimal number from `least` to `most`. */
MUST_CHECK struct error *parse_count(const char *text, uint64_t least, uint64_t most,
				     uint64_t *count);

/* This is returned by value, for use within one expression: puts(format_size(n).text). */
struct unit_text {
	char text[64];
};

struct unit_text format_size(uint64_t bytes); /* "3.8 MiB" */
struct unit_text format_duration(uint64_t nanoseconds); /* "11.9 s" */
struct unit_text format_count(uint64_t count); /* "1,002" */
struct unit_text format_counted(uint64_t count, const char *noun); /* "1 gap", "2 gaps" */
