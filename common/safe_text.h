/*
 * Text that is safe on a terminal.
 *
 * The names of processes, files and functions are arbitrary bytes, chosen by others. A terminal
 * would obey control codes (C0 and C1) and bidirectional overrides in them, so both programs show
 * those, and invalid UTF-8, as \xNN.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { UTF8_INVALID = 0x110000 };

/* Reads one character and moves *text past it. A byte that starts none gives UTF8_INVALID. */
uint32_t utf8_next(const char **text);

/* Writes one to four bytes and moves *text past them. Returns false if it is no character. */
bool utf8_put(char **text, uint32_t character);

/* Whether a terminal would show the character, rather than obey it. */
bool character_is_safe(uint32_t character);

/* One byte of text becomes at most this many. */
enum { ESCAPE_LENGTH = sizeof("\\xNN") - 1 };

/*
 * Copies as many whole characters as fit into `safe`, followed by a NUL, and moves *text past them.
 * Returns the length of the copy.
 */
size_t text_escape(const char **text, char *safe, size_t size);
