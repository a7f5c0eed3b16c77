/*
 * A stream of bytes with look-ahead, unwrapped if it is compressed as a whole. It never seeks, so
 * it can come from a pipe.
 */
#pragma once

#include "format/byte_source.h"
#include "format/unwrapper.h"

struct input {
	int descriptor;
	const struct byte_source *source; /* if not NULL, it is read instead */
	const char *name;
	/* For a compressed stream, the bytes come from `wrapped` through `unwrapper`. */
	struct input *wrapped;
	struct unwrapper *unwrapper;
	struct buffer ahead;
	size_t consumed; /* of `ahead` */
	uint64_t offset; /* in the stream, of the next byte */
	uint64_t charged; /* the total of input_charge */
	bool ended;
	bool wrapper_damaged; /* the stream has ended because its wrapper is damaged */
};

/* The descriptor and the name stay the caller's. Call deinit after a failure too. */
MUST_CHECK struct error *input_init(struct input *input, int descriptor,
				    const struct byte_source *source, const char *name);
void input_deinit(struct input *input);

/* Gives the next `size` bytes, or fewer at the end. They are valid until the next peek. */
MUST_CHECK struct error *input_peek(struct input *input, size_t size, struct cursor *bytes);

/* Steps over bytes that were peeked at. */
void input_skip(struct input *input, size_t size);

/*
 * Guards against compression bombs. The caller is about to do work that a plain trace would need
 * `size` bytes to ask for. This fails once the total is far more than the wrapped file's size.
 */
MUST_CHECK struct error *input_charge(struct input *input, uint64_t size);
