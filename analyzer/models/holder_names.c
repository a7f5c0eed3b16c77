#include "analyzer/models/holder_names.h"

#include <inttypes.h>
#include <string.h>

#include "analyzer/symbols/abbreviate.h"
#include "common/string_printf.h"

#define TYPE_NAME_PREFIX "typeinfo name for "

/* A tag such as "[abi:cxx11]" is the compiler's, and is not in the source. */
static struct error *demangle_without_tags(const char *symbol, struct buffer *name)
{
	TRY(demangle_safely(symbol, name));
	char *kept = (char *)name->bytes;
	for (const char *at = kept; *at; at++) {
		const char *end = starts_with(at, "[abi:") ? strchr(at, ']') : NULL;
		if (end)
			at = end;
		else
			*kept++ = *at;
	}
	*kept = 0;
	return NULL;
}

/* A variable is one root, whichever of its words has the pointer. */
static struct error *put_global(const struct catalog *catalog, const struct frame *frame,
				struct buffer *text)
{
	uint32_t found = catalog_location(catalog, frame->location)->function;
	const char *name = catalog_string(catalog, frame->name ?: found);
	if (!*name) {
		buffer_printf(text, "%s+0x%" PRIx64,
			      module_short_name(catalog, catalog_module(catalog, frame->module)),
			      frame->address);
		return NULL;
	}
	struct buffer readable CLEANUP(buffer_deinit) = { 0 };
	TRY(demangle_without_tags(name, &readable));
	buffer_printf(text, "%s", (const char *)readable.bytes);
	return NULL;
}

static void put_thread(const struct symbols *symbols, const struct scan_row *root, const char *part,
		       struct buffer *text)
{
	buffer_printf(text, "%s of %s%s", part, root->label ? "thread " : "a thread",
		      symbols_string(symbols, root->label));
}

/* The frame on the stack is that of the function into which the others were inlined. */
static void put_stack_frame(const struct symbols *symbols, uint32_t stack, struct buffer *text)
{
	CALL_FOR_EACH(node, symbols, symbols_call_of(symbols, stack)) {
		if (symbols_place(symbols, node->place)->inlined)
			continue;
		buffer_printf(text, ", in %s", ABBREVIATED(call_function(symbols, node)->name));
		break;
	}
}

struct error *name_root(const struct symbols *symbols, const struct scan_row *root, uint32_t *name)
{
	struct catalog *catalog = symbols->catalog;
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	switch (root->variant) {
	case ROOT_LOST:
		return catalog_add_string(catalog, "(lost)", name);
	case ROOT_MAPPING:
		return catalog_add_string(catalog, "the program's own mappings", name);
	case ROOT_KERNEL:
		return catalog_add_string(catalog, "the data of an epoll set", name);
	case ROOT_GLOBAL:
		TRY(put_global(catalog,
			       catalog_frame(catalog, catalog_stack(catalog, root->stack)->frame),
			       &text));
		break;
	case ROOT_THREAD_LOCAL:
		put_thread(symbols, root, "thread-local data", &text);
		break;
	case ROOT_REGISTERS:
		put_thread(symbols, root, "registers", &text);
		break;
	case ROOT_STACK:
		put_thread(symbols, root, "stack", &text);
		put_stack_frame(symbols, root->stack, &text);
		break;
	default:
		return catalog_add_string(catalog, "a root of an unknown kind", name);
	}
	TRY(buffer_check(&text));
	return catalog_add_string(catalog, (const char *)text.bytes, name);
}

/* The length of the first of some template arguments. */
static int first_argument_length(const char *arguments)
{
	int length = 0;
	for (int depth = 0; arguments[length]; length++) {
		char character = arguments[length];
		depth += (character == '<' || character == '(') -
			 (character == '>' || character == ')');
		if (depth < 0 || (!depth && character == ','))
			break;
	}
	return length;
}

static struct error *add_readable_type(struct catalog *catalog, const char *type, uint32_t *name)
{
	/* In these blocks of libstdc++ and libc++, the object lies behind its reference counts. */
	static const char *const shared[] = { "std::_Sp_counted_ptr_inplace<",
					      "std::__1::__shared_ptr_emplace<" };
	for (size_t index = 0; index < ARRAY_LENGTH(shared); index++) {
		if (!starts_with(type, shared[index]))
			continue;
		const char *arguments = type + strlen(shared[index]);
		char *text AUTO_FREE = string_printf("make_shared<%.*s>",
						     first_argument_length(arguments), arguments);
		return text ? catalog_add_string(catalog, text, name) : error_no_memory();
	}
	return catalog_add_string(catalog, type, name);
}

struct error *name_type(struct catalog *catalog, struct map *known, uint32_t symbol, uint32_t *name)
{
	const struct map_entry *entry = map_find(known, symbol);
	*name = entry ? entry->value : 0;
	if (entry || !symbol)
		return NULL;
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	TRY(demangle_without_tags(catalog_string(catalog, symbol), &text));
	const char *type = (const char *)text.bytes;
	type += starts_with(type, TYPE_NAME_PREFIX) ? strlen(TYPE_NAME_PREFIX) : 0;
	TRY(add_readable_type(catalog, type, name));
	return map_set(known, symbol, *name);
}
