#include "recorder/agent/engine/symbols.h"

#include <stdbool.h>
#include <string.h>

#include "common/starts_with.h"

enum { VERSION_IS_HIDDEN = 0x8000 };

uint64_t hardware_capabilities;

const Elf64_Dyn *dynamic_entry(const struct link_map *map, int64_t tag)
{
	for (const Elf64_Dyn *entry = map->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		if (entry->d_tag == tag)
			return entry;
	}
	return NULL;
}

const void *dynamic_address(const struct link_map *map, int64_t tag)
{
	const Elf64_Dyn *entry = dynamic_entry(map, tag);
	if (!entry)
		return NULL;
	/* glibc has added the bias to some entries, and musl to none. */
	uintptr_t address = entry->d_un.d_ptr;
	return (const void *)(address < map->l_addr ? address + map->l_addr : address);
}

struct search {
	const struct link_map *map;
	const char *name;
	const char *version;
	const Elf64_Sym *symbols;
	const char *names;
	const Elf64_Sym *found;
};

/* NULL for a symbol that has no version. */
static const char *version_name(const struct search *search, unsigned number)
{
	const Elf64_Verdef *entry = dynamic_address(search->map, DT_VERDEF);
	while (entry && entry->vd_ndx != number)
		entry = entry->vd_next ? (const void *)((const char *)entry + entry->vd_next)
				       : NULL;
	if (!entry || entry->vd_flags & VER_FLG_BASE)
		return NULL;
	const Elf64_Verdaux *first = (const void *)((const char *)entry + entry->vd_aux);
	return search->names + first->vda_name;
}

static void consider(struct search *search, uint32_t index)
{
	const Elf64_Sym *symbol = &search->symbols[index];
	if (symbol->st_shndx == SHN_UNDEF || ELF64_ST_BIND(symbol->st_info) == STB_LOCAL ||
	    strcmp(search->names + symbol->st_name, search->name) != 0)
		return;
	const Elf64_Versym *numbers = dynamic_address(search->map, DT_VERSYM);
	unsigned number = numbers ? numbers[index] : VER_NDX_GLOBAL;
	const char *version = version_name(search, number & ~VERSION_IS_HIDDEN);
	bool fits = !(number & VERSION_IS_HIDDEN);
	if (version && search->version)
		fits = strcmp(version, search->version) == 0;
	else if (version && !search->found)
		fits |= starts_with(version, "GLIBC_");
	if (fits)
		search->found = symbol;
}

static void search_gnu_table(struct search *search, const uint32_t *table)
{
	uint32_t bucket_count = table[0], first_symbol = table[1], filter_words = table[2];
	const uint32_t *buckets = table + 4 + filter_words * (sizeof(uint64_t) / sizeof(*table));
	const uint32_t *hashes = buckets + bucket_count;
	uint32_t hash = 5381;
	for (const char *at = search->name; *at; at++)
		hash = hash * 33 + (unsigned char)*at;
	for (uint32_t index = buckets[hash % bucket_count]; index; index++) {
		/* The lowest bit marks the end of a bucket. */
		uint32_t other = hashes[index - first_symbol];
		if ((other | 1) == (hash | 1))
			consider(search, index);
		if (other & 1)
			break;
	}
}

static void search_system_v_table(struct search *search, const uint32_t *table)
{
	uint32_t bucket_count = table[0];
	const uint32_t *buckets = table + 2;
	const uint32_t *chain = buckets + bucket_count;
	uint32_t hash = 0;
	for (const char *at = search->name; *at; at++) {
		hash = (hash << 4) + (unsigned char)*at;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	for (uint32_t index = buckets[hash % bucket_count]; index; index = chain[index])
		consider(search, index);
}

void *symbol_find(const struct link_map *map, const char *name, const char *version)
{
	struct search search = { map, name, version, .symbols = dynamic_address(map, DT_SYMTAB),
				 .names = dynamic_address(map, DT_STRTAB) };
	if (!search.symbols || !search.names)
		return NULL;
	const uint32_t *table = dynamic_address(map, DT_GNU_HASH);
	if (table && table[0])
		search_gnu_table(&search, table);
	else if ((table = dynamic_address(map, DT_HASH)) && table[0])
		search_system_v_table(&search, table);
	if (!search.found)
		return NULL;
	void *address = (void *)(map->l_addr + search.found->st_value);
	bool is_resolver = ELF64_ST_TYPE(search.found->st_info) == STT_GNU_IFUNC;
	return is_resolver ? ((void *(*)(uint64_t))address)(hardware_capabilities) : address;
}
