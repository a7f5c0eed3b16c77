#include "recorder/uprobes/imports.h"

static const char *symbol_name(Elf *elf, size_t table, size_t index)
{
	Elf_Scn *section = elf_getscn(elf, table);
	GElf_Shdr header;
	GElf_Sym symbol;
	if (!gelf_getshdr(section, &header) ||
	    !gelf_getsym(elf_getdata(section, NULL), (int)index, &symbol))
		return NULL;
	return elf_strptr(elf, header.sh_link, symbol.st_name);
}

/*
 * A module reaches its own IFUNCs, such as memset, by the address of their resolvers. The shortest
 * of the names there is the public one.
 */
static const char *resolver_name(struct elf_file *file, uint64_t address)
{
	const struct elf_symbol *symbols = NULL;
	size_t count = 0;
	error_destroy(elf_file_functions(file, &symbols, &count));
	const char *name = NULL;
	while (count--) {
		if (symbols[count].address == address && symbols[count].indirect &&
		    (!name || strlen(symbols[count].name) < strlen(name)))
			name = symbols[count].name;
	}
	return name;
}

const char *import_name(struct elf_file *file, uint64_t slot)
{
	Elf *elf = elf_file_handle(file);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
			continue;
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Rela relocation;
		for (int index = 0; data && gelf_getrela(data, index, &relocation); index++) {
			if (relocation.r_offset != slot)
				continue;
			size_t symbol = GELF_R_SYM(relocation.r_info);
			return symbol ? symbol_name(elf, header.sh_link, symbol)
				      : resolver_name(file, relocation.r_addend);
		}
	}
	return NULL;
}

bool is_imported(struct elf_file *file, const char *name)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".dynsym", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Sym symbol;
	for (int index = 0; data && data->d_buf && gelf_getsym(data, index, &symbol); index++) {
		if (symbol.st_shndx == SHN_UNDEF &&
		    strcmp(elf_strptr(elf_file_handle(file), header.sh_link, symbol.st_name) ?: "",
			   name) == 0)
			return true;
	}
	return false;
}
