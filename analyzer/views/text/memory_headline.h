/* Says in a sentence how the RSS changed, and why. */
#pragma once

#include "analyzer/models/memory.h"

/* Appends "RSS rose by 4.1 MiB, which the heap explains", or nothing if there is no figure. */
void memory_put_headline(const struct memory_summary *summary, struct buffer *text);

/* The same as a sentence of another report. It points to `reel memory` if overhead leads. */
void memory_put_sentence(const struct memory_summary *summary, struct buffer *text);
