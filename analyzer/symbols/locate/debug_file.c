#include "analyzer/symbols/locate/debug_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "analyzer/symbols/locate/compression.h"
#include "analyzer/symbols/locate/relocatable.h"
#include "common/hexadecimal.h"

/* Returns an O_PATH descriptor, because really opening a FIFO or a device has side effects. */
static int locate(const char *root, const char *path, const char *joined)
{
	int folder AUTO_CLOSE = root ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
	if (folder >= 0) {
		/* An absolute symbolic link in a copy of another system points into that copy. */
		struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
		int handle = syscall(__NR_openat2, folder, path, &how, sizeof(how));
		if (handle >= 0 || errno == ENOENT)
			return handle;
	}
	return open(joined, O_PATH | O_CLOEXEC);
}

/* The kernel's own files claim to be regular, but reading one can block or consume data. */
static bool is_ordinary(int handle, struct stat *status)
{
	struct statfs system;
	return fstat(handle, status) == 0 && S_ISREG(status->st_mode) &&
	       fstatfs(handle, &system) == 0 && system.f_type != PROC_SUPER_MAGIC &&
	       system.f_type != SYSFS_MAGIC && system.f_type != TRACEFS_MAGIC &&
	       system.f_type != DEBUGFS_MAGIC;
}

static struct error *open_located(struct debug_file *file, int handle)
{
	if (!is_ordinary(handle, &file->status))
		return error_create("not a regular file");
	char link[64];
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	const char *name = access(link, F_OK) == 0 ? link : file->path;
	int descriptor = open(name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (descriptor < 0)
		return error_from_errno(errno, "cannot be read");
	TRY(elf_file_open(descriptor, &file->elf));

	file->real_path = realpath(name, NULL) ?: strdup(file->path);
	TRY_MEMORY(file->real_path);
	void *image = mmap(NULL, file->status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
	if (image == MAP_FAILED)
		return error_from_errno(errno, "cannot be mapped");
	file->image = image;
	return NULL;
}

/* In DWARF 5, a debug file and its dwz file both have .debug_sup, with the same checksum. */
static struct dwz_link read_debug_sup(struct debug_file *file, bool *is_dwz_file)
{
	struct dwz_link link = { 0 };
	struct cursor section = { 0 };
	error_destroy(debug_file_section(file, ".debug_sup", &section));
	cursor_unsigned(&section, 2);
	*is_dwz_file = cursor_byte(&section);
	const char *path = cursor_string(&section);
	put_hexadecimal(link.id, sizeof(link.id), cursor_slice(&section, cursor_varint(&section)));
	link.path = section.failed ? NULL : path;
	return link;
}

static struct error *inspect(struct debug_file *file)
{
	const GElf_Ehdr *header = elf_file_header(file->elf);
	if (header->e_ident[EI_DATA] != ELFDATA2LSB)
		return error_create("a big-endian ELF file");
	uint64_t size = file->status.st_size;
	if (header->e_shoff > size || header->e_shnum * sizeof(Elf64_Shdr) > size - header->e_shoff)
		return error_create("cut short or damaged");
	if (header->e_type == ET_REL)
		TRY(relocatable_lay_out(file));

	bool is_dwz_file;
	struct dwz_link link = read_debug_sup(file, &is_dwz_file);
	if (is_dwz_file)
		memcpy(file->dwz_checksum, link.id, sizeof(link.id));
	return NULL;
}

struct error *debug_file_open(const char *root, const char *path, struct debug_file **file)
{
	*file = NULL;
	char joined[PATH_MAX];
	if (snprintf(joined, sizeof(joined), "%s%s", root ?: "", path) >= (int)sizeof(joined))
		return NULL;
	int handle AUTO_CLOSE = locate(root, path, joined);
	if (handle < 0)
		return NULL;

	struct debug_file *opened AUTO(debug_file_destroy) = NULL;
	TRY_ALLOCATE(opened, 1);
	opened->path = strdup(joined);
	TRY_MEMORY(opened->path);
	struct error *error = open_located(opened, handle) ?: inspect(opened);
	if (error)
		return error_wrap(error, "%s", joined);
	*file = TAKE(opened);
	return NULL;
}

void debug_file_destroy(struct debug_file *file)
{
	if (!file)
		return;
	VECTOR_FOR_EACH(bytes, &file->expanded)
		free(*bytes);
	vector_deinit(&file->expanded);
	vector_deinit(&file->section_addresses);
	if (file->image)
		munmap(file->image, file->status.st_size);
	elf_file_destroy(file->elf);
	free(file->real_path);
	free(file->path);
	free(file);
}

const char *debug_file_id(const struct debug_file *file)
{
	return file->dwz_checksum[0] ? file->dwz_checksum : elf_file_build_id(file->elf);
}

struct section {
	size_t index; /* 0 if it is absent */
	GElf_Shdr header;
	bool gnu_compressed; /* .zdebug_x stands for .debug_x */
};

/*
 * Finds the last section of this name. In a .dwo file, gcc puts each type unit in an earlier
 * section with the same name.
 */
static struct section find_section(const struct debug_file *file, const char *name)
{
	struct section found = { 0 };
	Elf *elf = elf_file_handle(file->elf);
	size_t names;
	if (elf_getshdrstrndx(elf, &names) != 0)
		return found;
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS ||
		    !header.sh_size || (header.sh_flags & SHF_GROUP))
			continue;
		const char *actual = elf_strptr(elf, names, header.sh_name) ?: "";
		bool gnu_compressed = strncmp(actual, ".z", 2) == 0;
		if (gnu_compressed ? strcmp(actual + 2, name + 1) == 0 : strcmp(actual, name) == 0)
			found = (struct section){ elf_ndxscn(section), header, gnu_compressed };
	}
	return found;
}

bool debug_file_has(const struct debug_file *file, const char *section)
{
	return find_section(file, section).index != 0;
}

static struct error *load_section(struct debug_file *file, const struct section *section,
				  struct cursor *contents)
{
	struct cursor image = cursor_over(file->image, file->status.st_size);
	cursor_slice(&image, section->header.sh_offset);
	struct cursor stored = cursor_slice(&image, section->header.sh_size);
	if (image.failed)
		return error_create("it lies outside the file");

	size_t relocations = relocatable_find_relocations(file, section->index);
	struct buffer copy CLEANUP(buffer_deinit) = { 0 };
	if (section->header.sh_flags & SHF_COMPRESSED) {
		TRY(decompress_section(stored, &copy));
	} else if (section->gnu_compressed) {
		TRY(decompress_gnu_section(stored, &copy));
	} else if (relocations) {
		buffer_put(&copy, stored.at, cursor_left(&stored));
		TRY(buffer_check(&copy));
	} else {
		*contents = stored;
		return NULL;
	}
	if (relocations)
		TRY(relocatable_apply(file, relocations, &copy));
	TRY(VECTOR_PUSH(&file->expanded, copy.bytes));
	*contents = cursor_over(TAKE(copy.bytes), copy.size);
	return NULL;
}

struct error *debug_file_section(struct debug_file *file, const char *name, struct cursor *contents)
{
	*contents = (struct cursor){ 0 };
	struct section section = find_section(file, name);
	struct error *error = section.index ? load_section(file, &section, contents) : NULL;
	return error ? error_wrap(error, "section %s", name) : NULL;
}

struct address_range debug_file_code(const struct debug_file *file)
{
	struct address_range code = { UINT64_MAX, 0 };
	GElf_Shdr header;
	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf_file_handle(file->elf), section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		size_t index = elf_ndxscn(section);
		uint64_t start = index < file->section_addresses.count
					 ? file->section_addresses.items[index]
					 : header.sh_addr;
		code.start = MIN(code.start, start);
		code.end = MAX(code.end, start + header.sh_size);
	}
	return code;
}

struct dwz_link debug_file_dwz_link(struct debug_file *file)
{
	struct cursor section;
	error_destroy(debug_file_section(file, ".gnu_debugaltlink", &section));
	if (!cursor_left(&section)) {
		bool is_dwz_file;
		return read_debug_sup(file, &is_dwz_file);
	}
	struct dwz_link link = { .path = cursor_string(&section) };
	put_hexadecimal(link.id, sizeof(link.id), section);
	return link;
}

struct error *debug_file_mini_symbols(struct debug_file *file, struct elf_file **symbols)
{
	*symbols = NULL;
	struct cursor section;
	TRY(debug_file_section(file, ".gnu_debugdata", &section));
	if (!cursor_left(&section))
		return NULL;
	struct buffer image CLEANUP(buffer_deinit) = { 0 };
	struct error *error = decompress_xz(section, &image)
				      ?: elf_file_open_memory(image.bytes, image.size, symbols);
	return error ? error_wrap(error, "section .gnu_debugdata") : NULL;
}
