/* Small macros and function attributes that every folder uses. */
#pragma once

#include <sys/param.h> /* MIN and MAX */

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define FLATTEN __attribute__((flatten))
#define MUST_CHECK __attribute__((warn_unused_result))
#define NEVER_INLINE __attribute__((noinline))
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#define UNUSED __attribute__((unused))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* -1, 0 or 1, as qsort wants it. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
