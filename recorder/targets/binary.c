#include "recorder/targets/binary.h"

#include <errno.h>
#include <sys/auxv.h>

#include "recorder/agent/patches/guess.h"
#include "recorder/targets/default_suppressions.h"

/*
 * So many unused binaries stay open: enough that a program which runs again and again is not parsed
 * again, and few enough that deleted files do not pile up.
 */
enum { MAX_UNUSED = 32 };

static void binary_destroy(struct binary *binary)
{
	elf_file_destroy(binary->elf);
	supplied_rules_deinit(&binary->supplied);
	free(binary->built_index);
	free(binary->debug_index);
	free(binary->python);
	free(binary);
}
DEFINE_AUTO(struct binary, binary_destroy)

void binaries_deinit(struct binaries *binaries)
{
	VECTOR_FOR_EACH(binary, &binaries->open)
		binary_destroy(*binary);
	vector_deinit(&binaries->open);
}

static struct binary *take_out(struct binaries *binaries, size_t index)
{
	struct binary **items = binaries->open.items;
	struct binary *binary = items[index];
	memmove(&items[index], &items[index + 1],
		(--binaries->open.count - index) * sizeof(*items));
	return binary;
}

static void close_unused(struct binaries *binaries)
{
	size_t unused = 0;
	for (size_t index = binaries->open.count; index--;) {
		if (!binaries->open.items[index]->users && ++unused > MAX_UNUSED)
			binary_destroy(take_out(binaries, index));
	}
}

static struct binary *acquire_known(struct binaries *binaries, const struct stat *wanted)
{
	for (size_t index = binaries->open.count; index--;) {
		const struct stat *known = &binaries->open.items[index]->identity;
		if (known->st_dev != wanted->st_dev || known->st_ino != wanted->st_ino ||
		    known->st_size != wanted->st_size ||
		    memcmp(&known->st_mtim, &wanted->st_mtim, sizeof(known->st_mtim)) != 0)
			continue;
		struct binary *binary = take_out(binaries, index);
		binaries->open.items[binaries->open.count++] = binary;
		binary->users++;
		return binary;
	}
	return NULL;
}

static struct error *enlist(struct binaries *binaries, struct binary *binary, enum module_kind kind,
			    const char *path)
{
	struct module module = { .kind = kind };
	TRY(catalog_add_passing_string(binaries->catalog, path, &module.path));
	TRY(catalog_add_passing_string(binaries->catalog, elf_file_build_id(binary->elf),
				       &module.build_id));
	if (binaries->reads_suppressions && kind == MODULE_FILE)
		TRY(default_suppressions_read(binary, binaries->catalog, &module));
	TRY(catalog_add(binaries->catalog, TABLE_MODULES, &module, &binary->module));
	binary->path = catalog_string(binaries->catalog, module.path);
	binary->serial = ++binaries->serials;
	binary->users = 1;
	close_unused(binaries);
	return VECTOR_PUSH(&binaries->open, binary);
}

struct error *binaries_acquire(struct binaries *binaries, int descriptor, const char *path,
			       struct binary **binary)
{
	int owned AUTO_CLOSE = descriptor;
	struct stat identity;
	if (fstat(descriptor, &identity) != 0)
		return error_from_errno(errno, "cannot examine it");
	*binary = acquire_known(binaries, &identity);
	if (*binary)
		return NULL;

	struct binary *opened AUTO(binary_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->identity = identity;
	opened->descriptor = descriptor;
	TRY(elf_file_open(take_descriptor(&owned), &opened->elf));
	TRY(enlist(binaries, opened, MODULE_FILE, path));
	*binary = TAKE(opened);
	return NULL;
}

struct error *binaries_acquire_vdso(struct binaries *binaries, struct binary **binary)
{
	static const struct stat no_file;

	*binary = acquire_known(binaries, &no_file);
	if (*binary)
		return NULL;
	const Elf64_Ehdr *image = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	if (!image)
		return error_create("the recorder has no vDSO of its own to read");

	struct binary *opened AUTO(binary_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->descriptor = -1;
	TRY(elf_file_open_memory(image, image->e_shoff + image->e_shnum * sizeof(Elf64_Shdr),
				 &opened->elf));
	TRY(enlist(binaries, opened, MODULE_VDSO, "[vdso]"));
	*binary = TAKE(opened);
	return NULL;
}

void binary_release(struct binary *binary)
{
	if (binary)
		binary->users--;
}

/* Static programs are often linked without .eh_frame_hdr, and .debug_frame never has an index. */
static struct eh_frame_index_row *build_index(struct eh_frame *frames)
{
	size_t count = eh_frame_count_rows(frames);
	struct eh_frame_index_row *rows = count ? calloc(count, sizeof(*rows)) : NULL;
	if (rows)
		eh_frame_build_index(frames, rows, count);
	return rows;
}

/* The last one is kept, because libelf allocates for each piece that it is asked for. */
static struct cursor find_segment(void *context, uint64_t address, uint64_t *start)
{
	struct binary *binary = context;
	const GElf_Phdr *segment = elf_file_segment_at(binary->elf, address);
	if (segment &&
	    address - binary->last_segment_address >= cursor_left(&binary->last_segment)) {
		binary->last_segment = elf_file_read(binary->elf, segment->p_vaddr, UINT64_MAX);
		binary->last_segment_address = segment->p_vaddr;
	}
	*start = binary->last_segment_address;
	return binary->last_segment;
}

static void read_eh_frame(struct binary *binary, struct eh_frame *frames)
{
	binary->frames_read = true;
	frames->find_segment = find_segment;
	frames->module = binary;

	const GElf_Phdr *header = elf_file_segment(binary->elf, PT_GNU_EH_FRAME);
	bool indexed = header && eh_frame_read_header(frames,
						      elf_file_read(binary->elf, header->p_vaddr,
								    header->p_filesz),
						      header->p_vaddr);
	GElf_Shdr section;
	uint64_t size = UINT64_MAX;
	if (elf_file_section(binary->elf, ".eh_frame", &section) &&
	    (!indexed || section.sh_addr == frames->entries_address)) {
		frames->entries_address = section.sh_addr;
		size = section.sh_size;
	} else if (!indexed) {
		return;
	}
	frames->entries = elf_file_read(binary->elf, frames->entries_address, size);
	if (!indexed)
		binary->built_index = build_index(frames);
}

static void read_debug_frame(struct binary *binary, struct eh_frame *frames)
{
	/* A header may claim any size, which libelf would allocate. */
	enum { LARGEST_INFLATED = 256 << 20 };

	GElf_Shdr header;
	GElf_Chdr compression;
	Elf_Scn *section = elf_file_section(binary->elf, ".debug_frame", &header);
	if (section && header.sh_flags & SHF_COMPRESSED &&
	    (!gelf_getchdr(section, &compression) || compression.ch_size > LARGEST_INFLATED ||
	     elf_compress(section, 0, 0) < 0))
		return;
	const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	if (!data || !data->d_buf)
		return;
	frames->is_debug_frame = true;
	frames->entries = cursor_over(data->d_buf, data->d_size);
	binary->debug_index = build_index(frames);
}

static struct cursor read_loaded(void *context, uint64_t address, uint64_t size)
{
	return elf_file_read(((const struct binary *)context)->elf, address, size);
}

static bool read_go_code(struct binary *binary, struct go_code *code)
{
	static const char *const names[] = { GO_DATA_SECTIONS };

	GElf_Shdr section;
	for (size_t index = 0; index < ARRAY_LENGTH(names); index++) {
		if (!elf_file_section(binary->elf, names[index], &section))
			continue;
		struct go_search search = { read_loaded(binary, section.sh_addr, section.sh_size),
					    section.sh_addr, .read = read_loaded, .file = binary };
		if (elf_file_section(binary->elf, ".rela.dyn", &section))
			search.relocations = read_loaded(binary, section.sh_addr, section.sh_size);
		if (go_code_find(code, &search))
			return true;
	}
	return false;
}

/* libelf would keep each piece, and all of a program's code is large. The vDSO's is not. */
static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	struct binary *binary = context;
	const GElf_Phdr *segment = elf_file_segment_at(binary->elf, address);
	if (!segment || !(segment->p_flags & PF_X))
		return 0;
	uint64_t offset = address - segment->p_vaddr;
	size = MIN(size, segment->p_filesz - offset);
	if (binary->descriptor >= 0)
		return MAX(
			pread(binary->descriptor, bytes, size, (off_t)(segment->p_offset + offset)),
			0);
	uint64_t start;
	struct cursor code = find_segment(binary, address, &start);
	cursor_slice(&code, address - start);
	code = cursor_slice(&code, size);
	if (!code.failed)
		memcpy(bytes, code.at, size);
	return cursor_left(&code);
}

static void read_file_tables(struct binary *binary, struct unwind_tables *tables)
{
	binary->file_tables_read = true;
	if (!read_go_code(binary, &tables->go))
		read_debug_frame(binary, &tables->debug_frames);
	const struct elf_symbol *symbol = NULL;
	error_destroy(elf_file_function_named(binary->elf, V8_SYMBOL, &symbol));
	tables->has_v8 = symbol;
}

/* A table that cannot be read counts as absent, and its frames are guessed instead. */
const struct eh_frame *binary_frames(struct binary *binary)
{
	if (!binary->frames_read)
		read_eh_frame(binary, &binary->unwind.tables.frames);
	return &binary->unwind.tables.frames;
}

struct unwind_tables binary_file_tables(struct binary *binary)
{
	if (!binary->file_tables_read)
		read_file_tables(binary, &binary->unwind.tables);
	struct unwind_tables tables = binary->unwind.tables;
	bool has_index = elf_file_segment(binary->elf, PT_GNU_EH_FRAME);
	tables.frames = has_index ? (struct eh_frame){ 0 } : *binary_frames(binary);
	return tables;
}

struct unwind_module *binary_unwind_module(struct binary *binary)
{
	struct unwind_module *module = &binary->unwind;
	if (!module->context) {
		module->entry = elf_file_header(binary->elf)->e_entry;
		module->read_code = read_code;
		module->context = binary;
		binary_frames(binary);
		binary_file_tables(binary);
	}
	return module;
}

bool binary_in_plt(const struct binary *binary, uint64_t address)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };

	GElf_Shdr section;
	for (size_t index = 0; index < ARRAY_LENGTH(names); index++) {
		if (elf_file_section(binary->elf, names[index], &section) &&
		    address - section.sh_addr < section.sh_size)
			return true;
	}
	return false;
}

struct unwind_rule binary_rule(struct binary *binary, uint64_t address)
{
	struct unwind_module *module = binary_unwind_module(binary);
	struct rule_workspace workspace;
	if (!eh_frame_find(&module->tables.frames, address, &workspace.fde) &&
	    binary_in_plt(binary, address))
		return rule_at_entry();
	struct unwind_rule rule = rule_in_module(module, address, &workspace);
	/* Go before 1.18 has another table, but keeps frame pointers and ends their chain with 0.
	 */
	if (rule.kind == UNWIND_GUESS && !cursor_left(&module->tables.go.table) &&
	    elf_file_section(binary->elf, ".gopclntab", &(GElf_Shdr){ 0 }))
		rule.kind = UNWIND_FRAME_POINTER;
	return rule;
}

struct unwind_rule binary_best_rule(struct binary *binary, uint64_t address)
{
	struct unwind_rule rule = binary_rule(binary, address);
	struct guess_workspace workspace;
	return rule.kind == UNWIND_GUESS ? guess_rule(&binary->unwind, address, &workspace) : rule;
}

bool binary_function_extent(struct binary *binary, uint64_t address, uint64_t *start,
			    uint64_t *size)
{
	struct fde description;
	if (unwind_module_find_fde(binary_unwind_module(binary), address, &description)) {
		*start = description.start;
		*size = description.size;
		return true;
	}
	const struct elf_symbol *symbol = NULL;
	error_destroy(elf_file_function_at(binary->elf, address, &symbol));
	if (symbol) {
		*start = symbol->address;
		*size = symbol->size;
	}
	return symbol;
}
