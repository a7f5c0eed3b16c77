/* The whole window of the terminal on standard output, for a text that is redrawn in place. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <termios.h>

#include "common/error.h"

struct screen {
	bool is_taken;
	bool has_keys; /* standard input is the terminal too */
	size_t first_row; /* of the text; screen_draw keeps it within that */
	size_t page_rows; /* how many rows of it the last drawing had room for */

	struct termios saved; /* private */
};

/* Switches to the alternate screen, with keys unechoed and unbuffered, and back. */
void screen_take(struct screen *screen);
void screen_release(struct screen *screen);

/*
 * Draws one line on top, and as much of the text as fits, with long lines wrapped. Both may have
 * the codes of output_style, and no others.
 */
MUST_CHECK struct error *screen_draw(struct screen *screen, const char *top_line, const char *text);
