#include "common/demangle.h"

#include <setjmp.h>
#include <string.h>

/* Without it, libiberty's header declares basename in a way that conflicts with glibc's. */
#define HAVE_DECL_BASENAME 1
#include <demangle.h>

#include "common/starts_with.h"

enum {
	NAME_MAX_LENGTH = 65535,
	/* libiberty keeps two nodes for each byte on the stack, and refuses more than this. */
	LONGEST_SYMBOL = DEMANGLE_RECURSION_LIMIT / 2,
	HARMLESS_BACK_REFERENCES = 24,
};

#define ELLIPSIS "..."

typedef int demangler(const char *, int, demangle_callbackref, void *);

enum outcome { REFUSED, WHOLE, TOO_LONG };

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
	if (attempt->name->size + length > NAME_MAX_LENGTH - strlen(ELLIPSIS) ||
	    attempt->name->failed)
		longjmp(attempt->too_long, 1);
	buffer_put(attempt->name, text, length);
}

static enum outcome try_demangler(demangler *run, const char *symbol, int style,
				  struct buffer *name)
{
	struct attempt attempt = { .name = name };
	name->size = 0;
	if (setjmp(attempt.too_long))
		return TOO_LONG;
	return run(symbol, style, append, &attempt) && name->size ? WHOLE : REFUSED;
}

static struct error *demangle_in_style(const char *symbol, int style, struct buffer *name)
{
	/* Rust goes first, as its legacy symbols are also valid C++ ones. */
	enum outcome outcome =
		try_demangler(rust_demangle_callback, symbol, style, name)
			?: try_demangler(cplus_demangle_v3_callback, symbol, style, name);
	if (outcome == TOO_LONG && style & DMGL_PARAMS)
		return demangle_in_style(symbol, style & ~DMGL_PARAMS, name);
	if (outcome == TOO_LONG)
		buffer_put(name, ELLIPSIS, strlen(ELLIPSIS));
	if (outcome == REFUSED) {
		name->size = 0;
		buffer_put(name, symbol, strlen(symbol));
	}
	buffer_put_byte(name, 0);
	return buffer_check(name);
}

struct error *demangle(const char *symbol, bool with_parameters, struct buffer *name)
{
	return demangle_in_style(symbol, DMGL_ANSI | (with_parameters ? DMGL_PARAMS : 0), name);
}

struct error *demangle_without_limits(const char *symbol, struct buffer *name)
{
	return demangle_in_style(symbol, DMGL_ANSI | DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT, name);
}

/* To find the pack in a pattern, libiberty follows every back reference, and prints nothing. */
bool demangling_is_risky(const char *symbol)
{
	if (!starts_with(symbol, "_Z") && !starts_with(symbol, "_GLOBAL_"))
		return false;
	size_t back_references = 0;
	for (const char *at = symbol; (at = strchr(at, 'S')); at++)
		back_references++;
	return strlen(symbol) > LONGEST_SYMBOL ||
	       (back_references > HARMLESS_BACK_REFERENCES &&
		(strstr(symbol, "Dp") || strstr(symbol, "sp") || strstr(symbol, "sZ")));
}
