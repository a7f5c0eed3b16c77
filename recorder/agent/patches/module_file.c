#include "recorder/agent/patches/module_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "recorder/agent/machine.h"

/* NULL unless `count` aligned items of this size lie within the file at that offset. */
static const void *items_at(const struct module_file *file, uint64_t offset, uint64_t count,
			    size_t size)
{
	bool fits = offset <= file->size && count <= (file->size - offset) / size;
	return fits && (size == 1 || offset % 8 == 0) ? file->bytes + offset : NULL;
}

static bool read_headers(struct module_file *file)
{
	const Elf64_Ehdr *header = items_at(file, 0, 1, sizeof(*header));
	if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
	    header->e_ident[EI_CLASS] != ELFCLASS64)
		return false;
	file->segment_count = header->e_phnum;
	file->segments = items_at(file, header->e_phoff, header->e_phnum, sizeof(Elf64_Phdr));
	file->section_count = header->e_shnum;
	file->sections = items_at(file, header->e_shoff, header->e_shnum, sizeof(Elf64_Shdr));
	return file->segments && file->sections && file->section_count;
}

bool module_file_open(struct module_file *file, const char *path)
{
	*file = (struct module_file){ 0 };
	long descriptor = SYSTEM_CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (descriptor < 0)
		return false;
	struct stat status = { 0 };
	SYSTEM_CALL(newfstatat, descriptor, "", &status, AT_EMPTY_PATH);
	long size = S_ISREG(status.st_mode) ? status.st_size : 0;
	long bytes = size > 0 ? SYSTEM_CALL(mmap, 0, size, PROT_READ, MAP_PRIVATE, descriptor) : -1;
	SYSTEM_CALL(close, descriptor);
	file->lacks_room = bytes == -ENOMEM;
	if (bytes < 0)
		return false;
	*file = (struct module_file){ .bytes = (const uint8_t *)bytes, .size = size };
	if (read_headers(file))
		return true;
	module_file_close(file);
	return false;
}

void module_file_close(struct module_file *file)
{
	SYSTEM_CALL(munmap, file->bytes, file->size);
	*file = (struct module_file){ 0 };
}

struct symbol_table module_file_symbols(const struct module_file *file, size_t section)
{
	if (section >= file->section_count)
		return (struct symbol_table){ 0 };
	const Elf64_Shdr *symbols = &file->sections[section];
	if ((symbols->sh_type != SHT_DYNSYM && symbols->sh_type != SHT_SYMTAB) ||
	    symbols->sh_link >= file->section_count)
		return (struct symbol_table){ 0 };
	const Elf64_Shdr *names = &file->sections[symbols->sh_link];
	size_t count = symbols->sh_size / sizeof(Elf64_Sym);
	struct symbol_table table = { items_at(file, symbols->sh_offset, count, sizeof(Elf64_Sym)),
				      count, items_at(file, names->sh_offset, names->sh_size, 1),
				      names->sh_size };
	bool is_sound = table.symbols && table.names && table.names_size &&
			!table.names[table.names_size - 1];
	return is_sound ? table : (struct symbol_table){ 0 };
}

const Elf64_Phdr *module_file_segment(const struct module_file *file, uint32_t type,
				      uint64_t address)
{
	for (size_t index = 0; index < file->segment_count; index++) {
		const Elf64_Phdr *segment = &file->segments[index];
		if (segment->p_type == type && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

struct code_bytes module_file_code(const struct module_file *file, uint64_t address)
{
	const Elf64_Phdr *segment = module_file_segment(file, PT_LOAD, address);
	if (!segment || !(segment->p_flags & PF_X) ||
	    !items_at(file, segment->p_offset, segment->p_filesz, 1))
		return (struct code_bytes){ .address = address };
	uint64_t offset = address - segment->p_vaddr;
	return (struct code_bytes){ file->bytes + segment->p_offset + offset,
				    segment->p_filesz - offset, address };
}

const char *module_file_import(const struct module_file *file, const struct instruction *jump)
{
	uint64_t slot = instruction_is_direct(jump)
				? code_slot_of_plt_entry(module_file_code(file, jump->target))
				: jump->target;
	for (size_t index = 0; slot && index < file->section_count; index++) {
		const Elf64_Shdr *section = &file->sections[index];
		size_t count = section->sh_size / sizeof(Elf64_Rela);
		const Elf64_Rela *relocations =
			items_at(file, section->sh_offset, count, sizeof(*relocations));
		if (section->sh_type != SHT_RELA || !(section->sh_flags & SHF_ALLOC) ||
		    !relocations)
			continue;
		/* Linkers put the relative ones first, and a large program has a million. */
		while (count-- && ELF64_R_TYPE(relocations[count].r_info) != MACHINE_RELATIVE) {
			if (relocations[count].r_offset != slot)
				continue;
			struct symbol_table table = module_file_symbols(file, section->sh_link);
			return symbol_table_name(&table, ELF64_R_SYM(relocations[count].r_info));
		}
	}
	return "";
}
