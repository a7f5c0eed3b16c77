#include "analyzer/symbols/locate/relocatable.h"

/* Debug sections need other relocations only for variables, which are not looked up. */
static const struct {
	uint16_t machine;
	uint32_t type;
	size_t size;
} absolute_relocations[] = {
	{ EM_X86_64, R_X86_64_64, 8 },
	{ EM_X86_64, R_X86_64_32, 4 },
	{ EM_AARCH64, R_AARCH64_ABS64, 8 },
	{ EM_AARCH64, R_AARCH64_ABS32, 4 },
};

struct error *relocatable_lay_out(struct debug_file *file)
{
	/* The layout does not start at 0, because that address marks code that a linker dropped. */
	uint64_t next = 0x10000;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf_file_handle(file->elf), section));) {
		size_t index = elf_ndxscn(section);
		TRY(VECTOR_EXTEND(&file->section_addresses, index + 1));
		if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_ALLOC)) {
			file->section_addresses.items[index] = next;
			next += header.sh_size + 1;
		}
	}
	return NULL;
}

size_t relocatable_find_relocations(const struct debug_file *file, size_t section)
{
	GElf_Shdr header;
	for (size_t index = 1; index < file->section_addresses.count; index++) {
		if (gelf_getshdr(elf_getscn(elf_file_handle(file->elf), index), &header) &&
		    header.sh_type == SHT_RELA && header.sh_info == section)
			return index;
	}
	return 0;
}

static uint64_t symbol_address(const struct debug_file *file, const GElf_Sym *symbol)
{
	return symbol->st_value + (symbol->st_shndx < file->section_addresses.count
					   ? file->section_addresses.items[symbol->st_shndx]
					   : 0);
}

static size_t relocation_size(const struct debug_file *file, uint32_t type)
{
	for (size_t index = 0; index < ARRAY_LENGTH(absolute_relocations); index++) {
		if (absolute_relocations[index].machine == elf_file_header(file->elf)->e_machine &&
		    absolute_relocations[index].type == type)
			return absolute_relocations[index].size;
	}
	return 0;
}

struct error *relocatable_apply(const struct debug_file *file, size_t relocations,
				struct buffer *contents)
{
	Elf *elf = elf_file_handle(file->elf);
	Elf_Scn *section = elf_getscn(elf, relocations);
	GElf_Shdr header;
	Elf_Data *entries = gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
	Elf_Data *symbols = entries ? elf_getdata(elf_getscn(elf, header.sh_link), NULL) : NULL;
	if (!symbols)
		return error_create("its relocations cannot be read");

	GElf_Rela entry;
	for (int index = 0; gelf_getrela(entries, index, &entry); index++) {
		size_t size = relocation_size(file, GELF_R_TYPE(entry.r_info));
		GElf_Sym symbol;
		if (!gelf_getsym(symbols, GELF_R_SYM(entry.r_info), &symbol) ||
		    entry.r_offset > contents->size || size > contents->size - entry.r_offset)
			return error_create("a relocation is malformed");
		uint64_t value = htole64(symbol_address(file, &symbol) + entry.r_addend);
		memcpy(contents->bytes + entry.r_offset, &value, size);
	}
	return NULL;
}

uint64_t relocatable_symbol_address(const struct debug_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file->elf, ".symtab", &header);
	Elf_Data *symbols = section ? elf_getdata(section, NULL) : NULL;
	uint64_t address = 0;
	GElf_Sym symbol;
	for (int index = 0; symbols && symbols->d_buf && gelf_getsym(symbols, index, &symbol);
	     index++) {
		const char *actual =
			elf_strptr(elf_file_handle(file->elf), header.sh_link, symbol.st_name);
		if (!actual || symbol.st_shndx == SHN_UNDEF || strcmp(actual, name) != 0)
			continue;
		if (address)
			return 0;
		address = symbol_address(file, &symbol);
	}
	return address;
}

struct address_range relocatable_text(const struct debug_file *file)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file->elf, ".text", &header);
	if (!section || elf_ndxscn(section) >= file->section_addresses.count)
		return (struct address_range){ 0 };
	uint64_t start = file->section_addresses.items[elf_ndxscn(section)];
	return (struct address_range){ start, start + header.sh_size };
}
