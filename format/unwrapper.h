/* Undoes the gzip or zstd compression around a whole trace. */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"

enum { WRAPPER_MAGIC_SIZE = 4 };

struct unwrapper;

/* Gives NULL if a stream that starts with these bytes is not wrapped. */
MUST_CHECK struct error *unwrapper_create(struct cursor start, struct unwrapper **unwrapper);
void unwrapper_destroy(struct unwrapper *unwrapper);
DEFINE_AUTO(struct unwrapper, unwrapper_destroy)

/* Decompresses some input into the output's spare capacity. Returns false if it is damaged. */
bool unwrapper_step(struct unwrapper *unwrapper, struct cursor *input, struct buffer *output);
