#include "common/elf_file.h"

#include <errno.h>

#include "common/go_table.h"
#include "common/hexadecimal.h"
#include "common/vector.h"

enum { BUILD_ID_MAX_SIZE = 64 };

/* It is read when it is first asked for. */
struct symbol_list {
	bool is_read;
	VECTOR(struct elf_symbol) symbols;
};

struct elf_file {
	int descriptor;
	char *image;
	Elf *elf;
	GElf_Ehdr header;
	VECTOR(GElf_Phdr) segments;
	char build_id[2 * BUILD_ID_MAX_SIZE + 1];
	struct symbol_list functions;
	struct symbol_list variables;
	struct symbol_list labels; /* functions, and symbols without a type */
	bool has_go_note;
	bool is_go_table_read;
	struct go_table *go_table;
};

static void read_notes(struct elf_file *file, Elf_Data *notes)
{
	GElf_Nhdr note;
	size_t name;
	size_t value;
	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));) {
		const uint8_t *bytes = notes->d_buf;
		file->has_go_note |= note.n_namesz == 4 && memcmp(bytes + name, "Go\0", 4) == 0;
		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    memcmp(bytes + name, ELF_NOTE_GNU, sizeof(ELF_NOTE_GNU)) != 0 ||
		    note.n_descsz > BUILD_ID_MAX_SIZE)
			continue;
		put_hexadecimal(file->build_id, sizeof(file->build_id),
				cursor_over(bytes + value, note.n_descsz));
	}
}

/* A debug file's segments may point at nothing, and a stripped file may have no sections. */
static void read_all_notes(struct elf_file *file)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
			read_notes(file, elf_getdata(section, NULL));
	}
	VECTOR_FOR_EACH(segment, &file->segments) {
		if (segment->p_type == PT_NOTE && !file->build_id[0])
			read_notes(file, elf_getdata_rawchunk(
						 file->elf, segment->p_offset, segment->p_filesz,
						 segment->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR));
	}
}

static struct error *read_headers(struct elf_file *file)
{
	if (!file->elf || !gelf_getehdr(file->elf, &file->header))
		return error_from_errno(ENOEXEC, "not an ELF file");
	if (file->header.e_ident[EI_CLASS] != ELFCLASS64)
		return error_from_errno(ELIBBAD, "a 32-bit ELF file");

	GElf_Phdr segment;
	for (int index = 0; gelf_getphdr(file->elf, index, &segment); index++)
		TRY(VECTOR_PUSH(&file->segments, segment));
	read_all_notes(file);
	return NULL;
}

struct error *elf_file_open(int descriptor, struct elf_file **file)
{
	int owned AUTO_CLOSE = descriptor;
	struct elf_file *opened AUTO(elf_file_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->descriptor = take_descriptor(&owned);
	elf_version(EV_CURRENT);
	opened->elf = elf_begin(descriptor, ELF_C_READ, NULL);
	TRY(read_headers(opened));
	*file = TAKE(opened);
	return NULL;
}

struct error *elf_file_open_memory(const void *image, size_t size, struct elf_file **file)
{
	struct elf_file *opened AUTO(elf_file_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->descriptor = -1;
	TRY_ALLOCATE(opened->image, size);
	memcpy(opened->image, image, size);
	elf_version(EV_CURRENT);
	opened->elf = elf_memory(opened->image, size);
	TRY(read_headers(opened));
	*file = TAKE(opened);
	return NULL;
}

void elf_file_destroy(struct elf_file *file)
{
	if (!file)
		return;
	go_table_destroy(file->go_table);
	vector_deinit(&file->functions.symbols);
	vector_deinit(&file->variables.symbols);
	vector_deinit(&file->labels.symbols);
	vector_deinit(&file->segments);
	elf_end(file->elf);
	free(file->image);
	close_if_open(&file->descriptor);
	free(file);
}

Elf *elf_file_handle(const struct elf_file *file)
{
	return file->elf;
}

const GElf_Ehdr *elf_file_header(const struct elf_file *file)
{
	return &file->header;
}

const char *elf_file_build_id(const struct elf_file *file)
{
	return file->build_id;
}

bool elf_file_is_go(const struct elf_file *file)
{
	GElf_Shdr header;
	return file->has_go_note || elf_file_section(file, ".go.buildinfo", &header) ||
	       elf_file_section(file, ".gopclntab", &header);
}

const char *elf_file_soname(const struct elf_file *file)
{
	GElf_Shdr header;
	Elf_Scn *section = elf_file_section(file, ".dynamic", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Dyn entry;
	for (int index = 0; data && data->d_buf && gelf_getdyn(data, index, &entry); index++) {
		if (entry.d_tag == DT_SONAME)
			return elf_strptr(file->elf, header.sh_link, entry.d_un.d_val) ?: "";
	}
	return "";
}

const GElf_Phdr *elf_file_segments(const struct elf_file *file, size_t *count)
{
	*count = file->segments.count;
	return file->segments.items;
}

const GElf_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
	VECTOR_FOR_EACH(segment, &file->segments) {
		if (segment->p_type == type)
			return segment;
	}
	return NULL;
}

const GElf_Phdr *elf_file_segment_at(const struct elf_file *file, uint64_t address)
{
	VECTOR_FOR_EACH(segment, &file->segments) {
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return segment;
	}
	return NULL;
}

bool elf_file_code_shift(const struct elf_file *file, uint64_t offset, uint64_t size,
			 uint64_t *shift)
{
	VECTOR_FOR_EACH(segment, &file->segments) {
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    offset < segment->p_offset + segment->p_filesz &&
		    segment->p_offset < offset + size) {
			*shift = segment->p_vaddr - segment->p_offset;
			return true;
		}
	}
	return false;
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
	size_t names;
	if (elf_getshdrstrndx(file->elf, &names) != 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, header) &&
		    strcmp(elf_strptr(file->elf, names, header->sh_name) ?: "", name) == 0)
			return section;
	}
	return NULL;
}

struct cursor elf_file_read(const struct elf_file *file, uint64_t address, uint64_t size)
{
	const GElf_Phdr *segment = elf_file_segment_at(file, address);
	if (!segment)
		return (struct cursor){ .failed = true };
	uint64_t skipped = address - segment->p_vaddr;
	Elf_Data *data = elf_getdata_rawchunk(file->elf, segment->p_offset + skipped,
					      MIN(size, segment->p_filesz - skipped), ELF_T_BYTE);
	return data ? cursor_over(data->d_buf, data->d_size) : (struct cursor){ .failed = true };
}

static struct error *read_symbol_table(const struct elf_file *file, Elf_Data *data, size_t names,
				       unsigned types, struct symbol_list *list)
{
	GElf_Sym symbol;
	for (int index = 0; data && data->d_buf && gelf_getsym(data, index, &symbol); index++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		if (!(types >> type & 1) || symbol.st_shndx == SHN_UNDEF)
			continue;
		struct elf_symbol defined = {
			.name = elf_strptr(file->elf, names, symbol.st_name),
			.address = symbol.st_value,
			.size = symbol.st_size,
			.local = GELF_ST_BIND(symbol.st_info) == STB_LOCAL,
			.indirect = type == STT_GNU_IFUNC,
		};
		if (!defined.name || !defined.name[0])
			continue;
		/*
		 * nasm lists its constants too, and a label within a function as FUNCTION.LABEL. On
		 * arm64, $x and $d mark where code and data begin.
		 */
		if (type != STT_NOTYPE || (symbol.st_shndx != SHN_ABS &&
					   !strchr(defined.name, '.') && defined.name[0] != '$'))
			TRY(VECTOR_PUSH(&list->symbols, defined));
	}
	return NULL;
}

/* Sorts by address. Among aliases the plainest name comes last, since the search goes backwards. */
static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
	const struct elf_symbol *left = left_pointer;
	const struct elf_symbol *right = right_pointer;
	return COMPARE(left->address, right->address) ?: COMPARE(right->local, left->local) ?: COMPARE(strspn(right->name, "_"), strspn(left->name, "_")) ?: COMPARE(strlen(right->name), strlen(left->name)) ?: strcmp(right->name, left->name);
}

/* `types` has a bit for each type of symbol that belongs in the list. */
static struct error *list_symbols(const struct elf_file *file, unsigned types,
				  struct symbol_list *list, const struct elf_symbol **symbols,
				  size_t *count)
{
	if (!list->is_read) {
		list->symbols.count = 0;
		GElf_Shdr header;
		for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
			if (gelf_getshdr(section, &header) &&
			    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM))
				TRY(read_symbol_table(file, elf_getdata(section, NULL),
						      header.sh_link, types, list));
		}
		VECTOR_SORT(&list->symbols, compare_symbols);
		list->is_read = true;
	}
	*symbols = list->symbols.items;
	*count = list->symbols.count;
	return NULL;
}

struct error *elf_file_functions(struct elf_file *file, const struct elf_symbol **symbols,
				 size_t *count)
{
	return list_symbols(file, 1 << STT_FUNC | 1 << STT_GNU_IFUNC, &file->functions, symbols,
			    count);
}

struct error *elf_file_variables(struct elf_file *file, const struct elf_symbol **symbols,
				 size_t *count)
{
	return list_symbols(file, 1 << STT_OBJECT, &file->variables, symbols, count);
}

struct error *elf_file_function_named(struct elf_file *file, const char *name,
				      const struct elf_symbol **symbol)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(file, &symbols, &count));
	*symbol = NULL;
	for (size_t index = 0; index < count && !*symbol; index++) {
		if (strcmp(symbols[index].name, name) == 0)
			*symbol = &symbols[index];
	}
	return NULL;
}

static size_t count_up_to(const struct elf_symbol *symbols, size_t count, uint64_t address)
{
	size_t high = count;
	for (size_t low = 0; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return high;
}

const struct elf_symbol *elf_symbol_at(const struct elf_symbol *symbols, size_t count,
				       uint64_t address)
{
	/* This is enough to step back over the aliases and labels that can sit inside a symbol. */
	enum { LOOK_BACK = 16 };

	size_t high = count_up_to(symbols, count, address);
	for (size_t back = 1; back <= MIN(high, LOOK_BACK); back++) {
		if (address - symbols[high - back].address < symbols[high - back].size)
			return &symbols[high - back];
	}
	return NULL;
}

struct error *elf_file_go_table(struct elf_file *file, struct go_table **table)
{
	if (!file->is_go_table_read)
		TRY(go_table_open(file, &file->go_table));
	file->is_go_table_read = true;
	*table = file->go_table;
	return NULL;
}

struct error *elf_file_function_at(struct elf_file *file, uint64_t address,
				   const struct elf_symbol **symbol)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(elf_file_functions(file, &symbols, &count));
	*symbol = elf_symbol_at(symbols, count, address);
	struct go_table *table = NULL;
	if (!*symbol)
		TRY(elf_file_go_table(file, &table));
	if (table)
		*symbol = go_table_function_at(table, address);
	return NULL;
}

static bool share_code_section(const struct elf_file *file, uint64_t one, uint64_t other)
{
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    one - header.sh_addr < header.sh_size)
			return other - header.sh_addr < header.sh_size;
	}
	return false;
}

struct error *elf_file_unsized_function_before(struct elf_file *file, uint64_t address,
					       const struct elf_symbol **symbol)
{
	const struct elf_symbol *symbols;
	size_t count;
	TRY(list_symbols(file, 1 << STT_FUNC | 1 << STT_GNU_IFUNC | 1 << STT_NOTYPE, &file->labels,
			 &symbols, &count));
	size_t before = count_up_to(symbols, count, address);
	const struct elf_symbol *last = before ? &symbols[before - 1] : NULL;
	/* An alias with a size, or a function around the label, says where the code ends. */
	bool reaches = last && !elf_symbol_at(symbols, count, last->address) &&
		       share_code_section(file, address, last->address);
	*symbol = reaches ? last : NULL;
	return NULL;
}
