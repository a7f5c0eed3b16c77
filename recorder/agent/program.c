#include "recorder/agent/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/macros.h"

enum { MAX_SCRIPT_DEPTH = 4, MAX_SCRIPT_LINE = 256 };

static bool is_executable_file(int folder, const char *path, struct stat *file)
{
	return SYSTEM_CALL(newfstatat, folder, path, file) == 0 && S_ISREG(file->st_mode) &&
	       SYSTEM_CALL(faccessat, folder, path, X_OK) == 0;
}

bool program_find(const char *name, const char *search, char path[PATH_MAX])
{
	size_t name_size = strlen(name) + 1;
	const char *folder = strchr(name, '/') ? "" : search ?: "/bin:/usr/bin";
	for (;; folder++) {
		size_t length = strcspn(folder, ":");
		struct stat file = { 0 };
		if (length + 1 + name_size <= PATH_MAX) {
			memcpy(path, folder, length);
			path[length] = '/';
			memcpy(path + length + (length > 0), name, name_size);
			if (is_executable_file(AT_FDCWD, path, &file))
				return true;
		}
		folder += length;
		if (!*folder)
			return false;
	}
}

struct contents {
	const char *bytes;
	size_t size;
};

/* NULL unless `count` aligned items of this size lie within the file at that offset. */
static const void *items_at(struct contents file, uint64_t offset, uint64_t count, size_t size)
{
	bool fits = offset <= file.size && count <= (file.size - offset) / size;
	return fits && (size == 1 || offset % 8 == 0) ? file.bytes + offset : NULL;
}

static const char *text_at(struct contents file, uint64_t offset, uint64_t size)
{
	const char *text = items_at(file, offset, size, 1);
	return text && size && !text[size - 1] ? text : NULL;
}

static bool is_sanitizers_start(const char *name)
{
	/* A program can have a million symbols, and most differ within three bytes. */
	return name[0] == '_' && name[1] == '_' &&
	       (name[2] == 'a' || name[2] == 't' || name[2] == 'm' || name[2] == 'l') &&
	       strcmp(name + 3, "san_init") == 0;
}

static bool has_sanitizer(struct contents file, const Elf64_Ehdr *header, bool thorough)
{
	const Elf64_Shdr *sections =
		items_at(file, header->e_shoff, header->e_shnum, sizeof(*sections));
	for (size_t index = 0; sections && index < header->e_shnum; index++) {
		const Elf64_Shdr *table = &sections[index];
		if ((table->sh_type != SHT_DYNSYM && (table->sh_type != SHT_SYMTAB || !thorough)) ||
		    table->sh_link >= header->e_shnum)
			continue;
		const Elf64_Shdr *strings = &sections[table->sh_link];
		const char *names = text_at(file, strings->sh_offset, strings->sh_size);
		size_t count = table->sh_size / sizeof(Elf64_Sym);
		const Elf64_Sym *symbols =
			items_at(file, table->sh_offset, count, sizeof(*symbols));
		for (size_t at = 0; names && symbols && at < count; at++) {
			if (symbols[at].st_name < strings->sh_size &&
			    is_sanitizers_start(names + symbols[at].st_name))
				return true;
		}
	}
	return false;
}

static bool ends_with(const char *text, size_t length, const char *end)
{
	return length >= strlen(end) && memcmp(text + length - strlen(end), end, strlen(end)) == 0;
}

bool program_is_loader(const char *path)
{
	return ends_with(path, strlen(path), MACHINE_LOADER) ||
	       ends_with(path, strlen(path), MACHINE_MUSL_LOADER);
}

static enum obstacle inspect_elf(struct contents file, const char *path, bool thorough)
{
	const Elf64_Ehdr *header = (const void *)file.bytes;
	if (header->e_ident[EI_CLASS] != ELFCLASS64)
		return OBSTACLE_32_BIT;
	if (header->e_machine != MACHINE_ELF)
		return OBSTACLE_OTHER_LOADER;
	const Elf64_Phdr *segments =
		items_at(file, header->e_phoff, header->e_phnum, sizeof(*segments));
	const char *loader = NULL;
	for (size_t index = 0; segments && index < header->e_phnum; index++) {
		if (segments[index].p_type == PT_INTERP)
			loader = text_at(file, segments[index].p_offset, segments[index].p_filesz);
	}
	if (!loader)
		return program_is_loader(path) ? OBSTACLE_NONE : OBSTACLE_STATIC;
	if (!program_is_loader(loader))
		return OBSTACLE_OTHER_LOADER;
	return has_sanitizer(file, header, thorough) ? OBSTACLE_SANITIZER : OBSTACLE_NONE;
}

/* The loader ignores LD_PRELOAD in a program that gains privileges. */
static bool gains_privileges(long descriptor, const struct stat *file)
{
	long user = SYSTEM_CALL(getuid);
	long group = SYSTEM_CALL(getgid);
	return (file->st_mode & S_ISUID ? file->st_uid : SYSTEM_CALL(geteuid)) != user ||
	       (file->st_mode & S_ISGID ? file->st_gid : SYSTEM_CALL(getegid)) != group ||
	       (user && SYSTEM_CALL(fgetxattr, descriptor, "security.capability") > 0);
}

/* For a script, this only fills in `interpreter`. */
static enum obstacle inspect_open_file(long descriptor, const struct stat *status, const char *path,
				       bool thorough, char interpreter[MAX_SCRIPT_LINE])
{
	char start[MAX_SCRIPT_LINE] = { 0 };
	long size = SYSTEM_CALL(read, descriptor, start, sizeof(start) - 1);
	if (start[0] == '#' && start[1] == '!') {
		char *word = start + 2 + strspn(start + 2, " \t");
		*(char *)mempcpy(interpreter, word, strcspn(word, " \t\n")) = '\0';
		return OBSTACLE_NONE;
	}
	if (size < (long)sizeof(Elf64_Ehdr) || memcmp(start, ELFMAG, SELFMAG) != 0)
		return OBSTACLE_NONE; /* a shell will run it */
	if (gains_privileges(descriptor, status))
		return OBSTACLE_PRIVILEGED;

	long bytes = SYSTEM_CALL(mmap, 0, status->st_size, PROT_READ, MAP_PRIVATE, descriptor);
	if (bytes < 0)
		return bytes == -ENOMEM ? OBSTACLE_TOO_LARGE : OBSTACLE_UNREADABLE;
	enum obstacle obstacle =
		inspect_elf((struct contents){ (char *)bytes, status->st_size }, path, thorough);
	SYSTEM_CALL(munmap, bytes, status->st_size);
	return obstacle;
}

enum obstacle program_inspect(int folder, const char *path, bool thorough)
{
	char interpreters[2][MAX_SCRIPT_LINE];
	for (int depth = 0; depth <= MAX_SCRIPT_DEPTH; depth++, folder = AT_FDCWD) {
		struct stat status = { 0 };
		if (!is_executable_file(folder, path, &status))
			break; /* the exec will fail */
		long descriptor = SYSTEM_CALL(openat, folder, path, O_RDONLY | O_CLOEXEC);
		if (descriptor < 0)
			return status.st_mode & (S_ISUID | S_ISGID) ? OBSTACLE_PRIVILEGED
								    : OBSTACLE_UNREADABLE;
		char *interpreter = interpreters[depth % 2];
		interpreter[0] = '\0';
		enum obstacle obstacle =
			inspect_open_file(descriptor, &status, path, thorough, interpreter);
		SYSTEM_CALL(close, descriptor);
		if (!interpreter[0])
			return obstacle;
		path = interpreter;
	}
	return OBSTACLE_NONE;
}

enum obstacle preload_list_inspect(const char *list)
{
	/*
	 * AddressSanitizer's runtime ends the program unless it is the first library, and
	 * LeakSanitizer misses a block whose address the agent has handled.
	 */
	static const char names[][16] = { "libasan.", "liblsan.", "libtsan.", "libclang_rt." };
	for (size_t index = 0; index < ARRAY_LENGTH(names); index++) {
		if (strstr(list, names[index]))
			return OBSTACLE_SANITIZER;
	}
	return OBSTACLE_NONE;
}

void preload_list_write(char *result, const char *library, const char *list)
{
	char *at = stpcpy(result, library ?: "");
	for (size_t length; *(list += strspn(list, ": ")); list += length) {
		length = strcspn(list, ": ");
		if (ends_with(list, length, "/" PRELOAD_LIBRARY))
			continue;
		if (at > result)
			*at++ = ':';
		at = mempcpy(at, list, length);
	}
	*at = '\0';
}
