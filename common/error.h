/*
 * Errors as values.
 *
 * A function that can fail returns `struct error *`: NULL for success, else a message that the
 * caller owns. A message is one line that names the cause and, where there is one, the way out.
 */
#pragma once

#include "common/cleanup.h"
#include "common/macros.h"

struct error;

#define ERROR_RESULT __attribute__((returns_nonnull, warn_unused_result))

ERROR_RESULT struct error *error_create(const char *format, ...) PRINTF_LIKE(1, 2);

/* The message is followed by ": " and the text for `number`. */
ERROR_RESULT struct error *error_from_errno(int number, const char *format, ...) PRINTF_LIKE(2, 3);

/* The number only tells callers what kind of error it is, and the message stays as it is. */
ERROR_RESULT struct error *error_of_kind(int number, const char *format, ...) PRINTF_LIKE(2, 3);

/* Puts context and ": " in front of `cause`, which it consumes. */
ERROR_RESULT struct error *error_wrap(struct error *cause, const char *format, ...)
	PRINTF_LIKE(2, 3);

ERROR_RESULT struct error *error_no_memory(void);

/*
 * Clang 14's analyzer ignores returns_nonnull, and would follow paths on which a failure is NULL.
 * These wrappers tell it that there are none.
 */
#if defined(__clang_analyzer__) && !defined(DEFINING_ERRORS)
static inline struct error *never_null(struct error *error)
{
	if (!error)
		__builtin_unreachable();
	return error;
}
#define error_create(...) never_null(error_create(__VA_ARGS__))
#define error_from_errno(...) never_null(error_from_errno(__VA_ARGS__))
#define error_of_kind(...) never_null(error_of_kind(__VA_ARGS__))
#define error_wrap(...) never_null(error_wrap(__VA_ARGS__))
#define error_no_memory() never_null(error_no_memory())
#endif

const char *error_message(const struct error *error);

/* The errno value at the root of the error, or 0. */
int error_number(const struct error *error);

void error_destroy(struct error *error);
DEFINE_AUTO(struct error, error_destroy)
#define AUTO_ERROR AUTO(error_destroy)

#define TRY(call)                                                                                  \
	do {                                                                                       \
		struct error *failure_ = (call);                                                   \
		if (UNLIKELY(failure_))                                                            \
			return failure_;                                                           \
	} while (0)

/* Returns from the function with an error unless the allocation that `succeeded` tests did. */
#define TRY_MEMORY(succeeded)                                                                      \
	do {                                                                                       \
		if (!(succeeded))                                                                  \
			return error_no_memory();                                                  \
	} while (0)

/* Points `pointer` at `count` zeroed items, or returns from the function with an error. */
#define TRY_ALLOCATE(pointer, count)                                                               \
	TRY_MEMORY((pointer) = calloc(MAX((size_t)(count), (size_t)1), sizeof(*(pointer))))
