#include "recorder/targets/binary.h"

#include <errno.h>
#include <sys/auxv.h>

#include "recorder/targets/default_suppressions.h"

/*
 * So many unused binaries stay open: enough that a program which runs again and again is not parsed
 * again, and few enough that deleted files do not pile up.
 */
enum { MAX_UNUSED = 32 };

static void binary_destroy(struct binary *binary)
{
	elf_file_destroy(binary->elf);
	vector_deinit(&binary->built_index);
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
	TRY(catalog_add_string(binaries->catalog, path, &module.path));
	TRY(catalog_add_string(binaries->catalog, elf_file_build_id(binary->elf),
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

static int compare_rows(const void *left, const void *right)
{
	return COMPARE(((const struct eh_frame_index_row *)left)->function,
		       ((const struct eh_frame_index_row *)right)->function);
}

/* Static programs are often linked without .eh_frame_hdr, so its table of FDEs is built here. */
static struct error *build_index(struct binary *binary)
{
	struct eh_frame *frames = &binary->frames;
	frames->index_base = frames->entries_address;
	struct fde description;
	for (uint64_t next = 0, offset; eh_frame_next(frames, &next, &offset, &description);) {
		struct eh_frame_index_row row = { description.start - frames->index_base, offset };
		if (description.size)
			TRY(VECTOR_PUSH(&binary->built_index, row));
	}
	VECTOR_SORT(&binary->built_index, compare_rows);
	frames->index = cursor_over(binary->built_index.items,
				    binary->built_index.count * sizeof(struct eh_frame_index_row));
	return NULL;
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

/* CFI that cannot be read counts as absent, and the frame pointer is tried instead. */
const struct eh_frame *binary_frames(struct binary *binary)
{
	struct eh_frame *frames = &binary->frames;
	if (binary->frames_read)
		return frames;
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
		return frames;
	}
	frames->entries = elf_file_read(binary->elf, frames->entries_address, size);
	if (!indexed)
		error_destroy(build_index(binary));
	return frames;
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
	struct fde description;
	if (!eh_frame_find(binary_frames(binary), address, &description)) {
		GElf_Shdr section;
		if (binary_in_plt(binary, address))
			return rule_at_entry();
		/* Go keeps frame pointers, and ends their chain with 0. */
		if (elf_file_section(binary->elf, ".gopclntab", &section)) {
			struct unwind_rule rule = rule_by_frame_pointer();
			rule.kind = UNWIND_FRAME_POINTER;
			return rule;
		}
	}
	return rule_from_eh_frame(&binary->frames, elf_file_header(binary->elf)->e_entry, address,
				  &(struct rule_workspace){ 0 });
}

bool binary_function_extent(struct binary *binary, uint64_t address, uint64_t *start,
			    uint64_t *size)
{
	struct fde description;
	if (eh_frame_find(binary_frames(binary), address, &description)) {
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
