/* Words for a command line that a person may paste into a shell. */
#pragma once

#include "common/buffer.h"

/* Appends the word, in single quotes if a shell would otherwise split or expand it. */
void shell_word_put(struct buffer *text, const char *word);
