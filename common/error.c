#define DEFINING_ERRORS
#include "common/error.h"

#include <errno.h>
#include <string.h>

#include "common/string_printf.h"

struct error {
	int number;
	char *message;
};

static struct error no_memory = { ENOMEM, "out of memory" };

/* Consumes `context`. */
static struct error *compose(int number, char *context, const char *cause)
{
	char *text AUTO_FREE =
		context ? string_printf("%s%s%s", context, cause ? ": " : "", cause ?: "") : NULL;
	free(context);
	struct error *error = text ? malloc(sizeof(*error)) : NULL;
	if (!error)
		return &no_memory;
	*error = (struct error){ number, TAKE(text) };
	return error;
}

struct error *error_create(const char *format, ...)
{
	return compose(0, FORMATTED(format), NULL);
}

struct error *error_from_errno(int number, const char *format, ...)
{
	return compose(number, FORMATTED(format), strerror(number));
}

struct error *error_of_kind(int number, const char *format, ...)
{
	return compose(number, FORMATTED(format), NULL);
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	struct error *error = compose(cause->number, FORMATTED(format), cause->message);
	error_destroy(cause);
	return error;
}

struct error *error_no_memory(void)
{
	return &no_memory;
}

const char *error_message(const struct error *error)
{
	return error->message;
}

int error_number(const struct error *error)
{
	return error->number;
}

void error_destroy(struct error *error)
{
	if (!error || error == &no_memory)
		return;
	free(error->message);
	free(error);
}
