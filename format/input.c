#include "format/input.h"

#include <errno.h>
#include <poll.h>

enum {
	READ_SIZE = 64 << 10,
	WRAPPERS_MAX = 2,
	/*
	 * These set the budget of input_charge. A real trace is compressed already, so a wrapper
	 * makes it only a little smaller.
	 */
	FREE_CHARGE = 256 << 10,
	CHARGE_PER_FILE_BYTE = 4,
	UNWRAPPED_BYTES_PER_CHARGE = 64,
};

struct error *input_init(struct input *input, int descriptor, const struct byte_source *source,
			 const char *name)
{
	*input = (struct input){ .descriptor = descriptor, .source = source, .name = name };
	for (int wrappers = 0; wrappers < WRAPPERS_MAX; wrappers++) {
		struct cursor start;
		struct unwrapper *unwrapper AUTO(unwrapper_destroy) = NULL;
		TRY(input_peek(input, WRAPPER_MAGIC_SIZE, &start));
		TRY(unwrapper_create(start, &unwrapper));
		if (!unwrapper)
			break;
		struct input *wrapped;
		TRY_ALLOCATE(wrapped, 1);
		*wrapped = *input;
		*input = (struct input){ .name = name, .wrapped = wrapped };
		input->unwrapper = TAKE(unwrapper);
	}
	return NULL;
}

void input_deinit(struct input *input)
{
	if (input->wrapped)
		input_deinit(input->wrapped);
	free(input->wrapped);
	unwrapper_destroy(input->unwrapper);
	buffer_deinit(&input->ahead);
	*input = (struct input){ 0 };
}

struct error *input_charge(struct input *input, uint64_t size)
{
	const struct input *file = input;
	while (file->wrapped)
		file = file->wrapped;
	input->charged += size;
	if (file == input || input->charged <= FREE_CHARGE + CHARGE_PER_FILE_BYTE * file->offset)
		return NULL;
	return error_create("%s expands far more than a compressed trace does: if you trust it, "
			    "decompress it first",
			    input->name);
}

static struct error *read_descriptor(struct input *input)
{
	struct buffer *ahead = &input->ahead;
	ssize_t size;
	while ((size = read(input->descriptor, ahead->bytes + ahead->size, READ_SIZE)) < 0) {
		if (errno == EAGAIN)
			poll(&(struct pollfd){ input->descriptor, POLLIN, 0 }, 1, -1);
		else if (errno != EINTR)
			return error_from_errno(errno, "cannot read %s", input->name);
	}
	ahead->size += size;
	input->ended = size == 0;
	return NULL;
}

static struct error *read_source(struct input *input)
{
	size_t size = READ_SIZE;
	TRY(input->source->read(input->source->context, input->ahead.bytes + input->ahead.size,
				&size));
	input->ahead.size += size;
	input->ended = size == 0;
	return NULL;
}

static struct error *read_wrapped(struct input *input)
{
	struct input *wrapped = input->wrapped;
	struct cursor bytes;
	TRY(input_peek(wrapped, 1, &bytes));
	size_t offered = wrapped->ahead.size - wrapped->consumed;
	bytes = cursor_over(bytes.at, offered);

	size_t before = input->ahead.size;
	bool intact = unwrapper_step(input->unwrapper, &bytes, &input->ahead);
	size_t produced = input->ahead.size - before;
	input_skip(wrapped, offered - cursor_left(&bytes));
	input->ended = !intact || (!offered && !produced);
	input->wrapper_damaged = !intact || wrapped->wrapper_damaged;
	return input_charge(input, produced / UNWRAPPED_BYTES_PER_CHARGE);
}

static struct error *read_more(struct input *input)
{
	struct buffer *ahead = &input->ahead;
	/*
	 * Unread bytes move down only if they are fewer than those consumed, which keeps the total
	 * work linear.
	 */
	if (input->consumed && input->consumed >= ahead->size - input->consumed) {
		ahead->size -= input->consumed;
		memmove(ahead->bytes, ahead->bytes + input->consumed, ahead->size);
		input->consumed = 0;
	}
	TRY_MEMORY(buffer_reserve(ahead, READ_SIZE));
	if (input->wrapped)
		return read_wrapped(input);
	return input->source ? read_source(input) : read_descriptor(input);
}

struct error *input_peek(struct input *input, size_t size, struct cursor *bytes)
{
	while (input->ahead.size - input->consumed < size && !input->ended)
		TRY(read_more(input));
	*bytes = cursor_over(input->ahead.bytes + input->consumed,
			     MIN(size, input->ahead.size - input->consumed));
	return NULL;
}

void input_skip(struct input *input, size_t size)
{
	input->consumed += size;
	input->offset += size;
}
