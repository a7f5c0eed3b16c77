#include "recorder/targets/hidden_functions.h"

#include <string.h>

#include "recorder/targets/small_functions.h"

static const struct {
	const char *caller;
	const char *name;
} functions[HIDDEN_FUNCTION_COUNT] = {
	{ "localtime_r", "[libc: time conversion]" },
	{ "dcgettext", "[libc: translation]" },
	{ "setenv", "[libc: environment]" },
};

static struct error *search(struct binary *binary)
{
	binary->searched_for_hidden = true;
	if (strcmp(elf_file_soname(binary->elf), "libc.so.6") != 0)
		return NULL;
	for (size_t index = 0; index < HIDDEN_FUNCTION_COUNT; index++) {
		const struct elf_symbol *caller;
		TRY(elf_file_function_named(binary->elf, functions[index].caller, &caller));
		if (caller)
			binary->hidden_functions[index] = function_tail_callee(binary->elf, caller);
	}
	return NULL;
}

struct error *hidden_function_name(struct binary *binary, uint64_t start, const char **name)
{
	*name = NULL;
	if (!binary->searched_for_hidden)
		TRY(search(binary));
	for (size_t index = 0; start && index < HIDDEN_FUNCTION_COUNT; index++) {
		if (binary->hidden_functions[index] == start)
			*name = functions[index].name;
	}
	return NULL;
}
