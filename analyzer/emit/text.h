/*
 * Text that is safe on a terminal.
 *
 * Names in a trace are arbitrary bytes. These functions write control codes, bidirectional
 * overrides and invalid UTF-8 as \xNN, a newline too: only text_line ends a line.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/error.h"

enum { UTF8_INVALID = 0x110000 };

/* Reads one character and moves *text past it. A byte that starts none gives UTF8_INVALID. */
uint32_t utf8_next(const char **text);

/* Whether a terminal would show the character, rather than obey it. */
bool character_is_safe(uint32_t character);

void text_put(FILE *file, const char *text);
void text_print(FILE *file, const char *format, ...) PRINTF_LIKE(2, 3);
void text_line(FILE *file, const char *format, ...) PRINTF_LIKE(2, 3);

/* The characters that text_put writes. */
size_t text_width(const char *text);

/* Writes the text, and spaces up to `width`. */
void text_put_padded(FILE *file, const char *text, size_t width);
