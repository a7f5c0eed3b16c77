#include "common/demangle.h"

#include <setjmp.h>
#include <string.h>

/* Without it, libiberty's header declares basename in a way that conflicts with glibc's. */
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum { NAME_MAX_LENGTH = 65535 };

typedef int demangler(const char *, int, demangle_callbackref, void *);

struct attempt {
	struct buffer *name;
	jmp_buf too_long;
};

/*
 * Back references let a short symbol stand for gigabytes. A callback has no way to stop the
 * demangler, so this one jumps out of it.
 */
static void append(const char *text, size_t length, void *context)
{
	struct attempt *attempt = context;
	if (attempt->name->size + length > NAME_MAX_LENGTH || attempt->name->failed)
		longjmp(attempt->too_long, 1);
	buffer_put(attempt->name, text, length);
}

static bool try_demangler(demangler *run, const char *symbol, int style, struct buffer *name)
{
	struct attempt attempt = { .name = name };
	name->size = 0;
	if (setjmp(attempt.too_long))
		return false;
	return run(symbol, style, append, &attempt) && name->size;
}

struct error *demangle(const char *symbol, bool with_parameters, struct buffer *name)
{
	int style = DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0);
	/* Rust goes first, as its legacy symbols are also valid C++ ones. */
	if (!try_demangler(rust_demangle_callback, symbol, style, name) &&
	    !try_demangler(cplus_demangle_v3_callback, symbol, style, name)) {
		name->size = 0;
		buffer_put(name, symbol, strlen(symbol));
	}
	buffer_put_byte(name, 0);
	return buffer_check(name);
}
