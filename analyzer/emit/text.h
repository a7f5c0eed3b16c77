/*
 * Writes text that may hold names from a trace, escaped as common/safe_text.h describes. A newline
 * is escaped too, so only text_line ends a line.
 */
#pragma once

#include "common/error.h"
#include "common/safe_text.h"

void text_put(FILE *file, const char *text);
void text_print(FILE *file, const char *format, ...) PRINTF_LIKE(2, 3);
void text_put_and_free(FILE *file, char *text);
void text_line(FILE *file, const char *format, ...) PRINTF_LIKE(2, 3);

/* The number of characters that text_put writes. */
size_t text_width(const char *text);

/* Writes the text, and spaces up to `width`. */
void text_put_padded(FILE *file, const char *text, size_t width);
