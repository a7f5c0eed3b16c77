#include "recorder/targets/small_functions.h"

#include "recorder/agent/machine.h"
#include "recorder/agent/patches/instruction.h"

enum { LONGEST_FUNCTION = 4096 };

static bool is_read_only(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = elf_file_segment_at(file, address);
	const GElf_Phdr *relro = elf_file_segment(file, PT_GNU_RELRO);
	return segment &&
	       (!(segment->p_flags & PF_W) || (relro && address - relro->p_vaddr < relro->p_memsz));
}

static bool relocate(Elf *elf, const GElf_Shdr *section, const GElf_Rela *relocation,
		     uint64_t *pointer)
{
	uint32_t type = GELF_R_TYPE(relocation->r_info);
	*pointer = relocation->r_addend;
	if (type == MACHINE_RELATIVE)
		return true;
	Elf_Data *symbols = elf_getdata(elf_getscn(elf, section->sh_link), NULL);
	GElf_Sym symbol;
	if ((type != RELOCATION_OF_SLOT && type != RELOCATION_OF_POINTER) || !symbols ||
	    !symbols->d_buf || !gelf_getsym(symbols, (int)GELF_R_SYM(relocation->r_info), &symbol))
		return false;
	*pointer += symbol.st_value;
	return symbol.st_shndx != SHN_UNDEF;
}

bool read_constant_pointer(const struct elf_file *file, uint64_t address, uint64_t *pointer)
{
	if (!is_read_only(file, address))
		return false;
	Elf *elf = elf_file_handle(file);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC))
			continue;
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Rela entry;
		for (int index = 0; data && data->d_buf && gelf_getrela(data, index, &entry);
		     index++) {
			if (entry.r_offset == address)
				return relocate(elf, &header, &entry, pointer);
		}
	}
	/* A program at a fixed address has the pointer in place, as does a packed relocation. */
	struct cursor bytes = elf_file_read(file, address, sizeof(uint64_t));
	*pointer = cursor_unsigned(&bytes, sizeof(uint64_t));
	return !bytes.failed;
}

uint64_t function_tail_callee(const struct elf_file *file, const struct elf_symbol *function)
{
	struct cursor bytes =
		elf_file_read(file, function->address, MIN(function->size, LONGEST_FUNCTION));
	struct code_bytes code = { bytes.at, cursor_left(&bytes), function->address };
	struct instruction jump;
	uint64_t found = 0;
	for (size_t at = 0; instruction_decode(code, at, &jump); at += jump.length) {
		if (jump.flow != FLOW_JUMP || jump.target - function->address < function->size)
			continue;
		if (found && found != jump.target)
			return 0;
		found = jump.target;
	}
	return found;
}
