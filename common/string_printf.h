/* Formats a string for the caller to free. Unlike with asprintf, a failure leaves NULL. */
#pragma once

#include <stdarg.h>
#include <stdio.h>

#include "common/macros.h"

MUST_CHECK char *string_printf(const char *format, ...) PRINTF_LIKE(1, 2);

/* The same, of the variable arguments of the function that it stands in. */
#define FORMATTED(format)                                                                          \
	({                                                                                         \
		va_list arguments_;                                                                \
		va_start(arguments_, format);                                                      \
		char *text_;                                                                       \
		int length_ = vasprintf(&text_, format, arguments_);                               \
		va_end(arguments_);                                                                \
		length_ < 0 ? NULL : text_;                                                        \
	})
