#include "recorder/sources/scan/types.h"

enum { LONGEST_NAME = 2048 };

#define NAME_PREFIX "_ZTS"

struct error *types_init(struct types *types, const struct subject *subject)
{
	*types = (struct types){ .subject = subject };
	uint32_t none;
	return string_table_add(&types->names, "", 0, &none);
}

void types_deinit(struct types *types)
{
	string_table_deinit(&types->names);
	map_deinit(&types->vtables);
}

/* The snapshot has the pages that the loader has relocated, and the file has the others. */
static uint64_t read_constant(const struct subject *subject, uint64_t address)
{
	const struct scan_module *module = scan_modules_find(&subject->modules, address);
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	if (!module || address % sizeof(uint64_t))
		return 0;
	if (snapshot_seek(&reader, address) && span_holds(reader.run, address))
		return snapshot_word(&reader, address);
	uint64_t word = 0;
	scan_module_read(module, address, &word, sizeof(word));
	return word;
}

/* A vtable follows the address of its type_info, whose second word is that of the name. */
static bool read_name(const struct subject *subject, uint64_t vtable, char *name, size_t size)
{
	uint64_t info = read_constant(subject, vtable - sizeof(uint64_t));
	uint64_t address = read_constant(subject, info + sizeof(uint64_t));
	const struct scan_module *module = scan_modules_find(&subject->modules, address);
	const GElf_Phdr *segment =
		module ? elf_file_segment_at(module->binary->elf, address - module->bias) : NULL;
	/* What the file has for a writable segment is the first value of some variable. */
	if (!segment || segment->p_flags & PF_W)
		return false;
	size_t got = scan_module_read(module, address, name, size);
	return memchr(name, '\0', got) && name[0];
}

/* A type_info is an object too, of one of the ABI's own classes. */
static bool has_type_info(const struct subject *subject, uint64_t vtable)
{
	char name[64];
	uint64_t info = read_constant(subject, vtable - sizeof(uint64_t));
	return read_name(subject, read_constant(subject, info), name, sizeof(name)) &&
	       starts_with(name, "N10__cxxabiv1");
}

static struct error *examine(struct types *types, uint64_t address, struct vtable *vtable)
{
	const struct subject *subject = types->subject;
	char symbol[sizeof(NAME_PREFIX) + LONGEST_NAME] = NAME_PREFIX;
	char *name = symbol + strlen(NAME_PREFIX);
	uint64_t offset = -read_constant(subject, address - 2 * sizeof(uint64_t));
	if (offset > UINT32_MAX || !has_type_info(subject, address) ||
	    !read_name(subject, address, name, LONGEST_NAME))
		return NULL;
	/* A star marks a type that is local to its file. */
	if (name[0] == '*')
		memmove(name, name + 1, strlen(name));
	vtable->offset = offset;
	return string_table_add(&types->names, symbol, strlen(symbol), &vtable->type);
}

struct error *types_find(struct types *types, uint64_t word, struct vtable *vtable)
{
	*vtable = (struct vtable){ 0 };
	if (word % sizeof(word) || !scan_modules_find(&types->subject->modules, word))
		return NULL;
	const struct map_entry *known = map_find(&types->vtables, word);
	if (known) {
		*vtable = (struct vtable){ (uint32_t)known->value, known->value >> 32 };
		return NULL;
	}
	TRY(examine(types, word, vtable));
	return map_set(&types->vtables, word, (uint64_t)vtable->offset << 32 | vtable->type);
}
