/* Writes HTML and SVG in which names from a trace stay text. */
#pragma once

#include <stdio.h>

/* For an element's content or a quoted attribute. What text_put escapes is escaped the same way. */
void markup_put(FILE *file, const char *text);

/* The same for at most `characters`, of which the last is an ellipsis if the text is longer. */
void markup_put_shortened(FILE *file, const char *text, size_t characters);

/* Writes the markup with the next argument, escaped, in place of each "{}". */
#define MARKUP(file, markup, ...) markup_fill(file, markup, (const char *const[]){ __VA_ARGS__ })
void markup_fill(FILE *file, const char *markup, const char *const *texts);
