#include "recorder/sources/counters/user_names.h"

#include <string.h>

#include "common/demangle.h"
#include "common/spelling.h"

/*
 * The symbol's length without the suffix that marks a compiler's clone of a whole function. A .part
 * or .cold symbol is only a piece of a function, and keeps its suffix.
 */
static size_t original_length(const char *symbol)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".lto_priv.", ".llvm." };

	size_t length = strlen(symbol);
	if (strstr(symbol, ".part.") || strstr(symbol, ".cold"))
		return length;
	for (size_t index = 0; index < ARRAY_LENGTH(suffixes); index++) {
		const char *suffix = strstr(symbol, suffixes[index]);
		length = suffix ? MIN(length, (size_t)(suffix - symbol)) : length;
	}
	return length;
}

/* Leaves `name` empty for a piece of a function, whose demangled name would be the whole's. */
static struct error *spell_out(const char *symbol, bool with_parameters, struct buffer *name)
{
	char *original AUTO_FREE = strndup(symbol, original_length(symbol));
	TRY_MEMORY(original);
	bool is_piece = strstr(original, ".part.") || strstr(original, ".cold");
	return demangle(is_piece ? "" : original, with_parameters, name);
}

/* Steps over "<...>" or "[abi:...]", or stays where it is. */
static const char *skip_brackets(const char *name)
{
	if (*name != '<' && strncmp(name, "[abi:", 5) != 0)
		return name;
	int depth = 0;
	for (const char *at = name; *at; at++) {
		depth += (*at == '<' || *at == '[') - (*at == '>' || *at == ']');
		if (!depth)
			return at + 1;
	}
	return name;
}

static bool reads_as(const char *name, const char *typed)
{
	static const char anonymous[] = "(anonymous namespace)::";

	for (;;) {
		name += strspn(name, " ");
		typed += strspn(typed, " ");
		if (strncmp(name, anonymous, strlen(anonymous)) == 0 && *typed != '(')
			name += strlen(anonymous);
		else if (*name != *typed && skip_brackets(name) != name)
			name = skip_brackets(name);
		else if (*name != *typed || !*name)
			return !*typed && (!*name || strcmp(name, "const") == 0);
		else
			name++, typed++;
	}
}

/* With parameters, the demangled name of a template instance starts with its return type. */
static bool matches(const char *name, const char *typed)
{
	int depth = 0;
	for (const char *at = name; *at && (depth || *at != '(' || at == name); at++) {
		if (!depth && (at == name || at[-1] == ' ') && reads_as(at, typed))
			return true;
		depth += (*at == '<') - (*at == '>');
	}
	return false;
}

struct error *user_names_find(struct elf_file *file, const char *typed, symbol_vector *found)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(file, &symbols, &count));
	const char *parenthesis = strrchr(typed, ')');
	bool with_parameters = parenthesis && !strstr(parenthesis, "::") &&
			       strcmp(strstr(typed, "operator") ?: "", "operator()") != 0;
	struct buffer name CLEANUP(buffer_deinit) = { 0 };
	for (const struct elf_symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		if (found->count && found->items[found->count - 1]->address == symbol->address)
			continue;
		TRY(spell_out(symbol->name, with_parameters, &name));
		const char *text = (const char *)name.bytes;
		if (strcmp(symbol->name, typed) == 0 ||
		    (with_parameters ? matches(text, typed) : reads_as(text, typed)))
			TRY(VECTOR_PUSH(found, symbol));
	}
	return NULL;
}

struct error *user_names_find_near(struct elf_file *file, const char *typed, struct near_name *near)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(file, &symbols, &count));
	char bare[sizeof(near->name)];
	snprintf(bare, sizeof(bare), "%.*s", (int)strcspn(typed, "("), typed);
	struct buffer name CLEANUP(buffer_deinit) = { 0 };
	for (size_t index = 0; index < count; index++) {
		TRY(spell_out(symbols[index].name, false, &name));
		const char *text = (const char *)name.bytes;
		/* Someone may also have left out the namespace or class. */
		struct spelling spelling = { .typed = bare };
		spelling_offer(&spelling, text);
		for (const char *at = text; (at = strstr(at, "::")); at += 2)
			spelling_offer(&spelling, at + 2);
		if (spelling.best && (!near->name[0] || spelling.distance < near->distance)) {
			snprintf(near->name, sizeof(near->name), "%s", text);
			near->distance = spelling.distance;
		}
	}
	return NULL;
}
