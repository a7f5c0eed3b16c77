#include "recorder/agent/hooks/file_tables.h"

#include "recorder/agent/engine/room.h"
#include "recorder/agent/engine/symbols.h"
#include "recorder/agent/module_tables.h"

/* The frames of further modules are guessed. */
enum { MAX_MODULES = 256 };

/* Stacks are wrong without the tables, so small ones, such as Go's, do not wait for spare room. */
enum { SMALL_TABLES = 16 << 10 };

static struct entry {
	uint64_t bias; /* so that a reader passes over other modules' tables, which may go */
	const struct link_map *map;
	struct module_tables *laid; /* NULL if the entry is free */
} entries[MAX_MODULES];
static uint32_t entries_used;

static struct cursor file_bytes(const struct module_file *file, uint64_t offset, uint64_t size)
{
	struct cursor bytes = cursor_over(file->bytes, file->size);
	cursor_slice(&bytes, offset);
	return cursor_slice(&bytes, size);
}

static const Elf64_Shdr *find_section(const struct module_file *file, const char *name)
{
	size_t names = ((const Elf64_Ehdr *)file->bytes)->e_shstrndx;
	size_t size = strlen(name) + 1;
	for (size_t index = 0; names < file->section_count && index < file->section_count;
	     index++) {
		const Elf64_Shdr *section = &file->sections[index];
		struct cursor found =
			file_bytes(file, file->sections[names].sh_offset + section->sh_name, size);
		if (!found.failed && memcmp(found.at, name, size) == 0 &&
		    section->sh_type != SHT_NOBITS && !(section->sh_flags & SHF_COMPRESSED))
			return section;
	}
	return NULL;
}

/* Gives the file's bytes, but only those that can be read in the loaded module too. */
static struct cursor loaded_bytes(void *context, uint64_t address, uint64_t size)
{
	const struct module_file *file = context;
	const Elf64_Phdr *segment = module_file_segment(file, PT_LOAD, address);
	if (!segment || !(segment->p_flags & PF_R))
		return (struct cursor){ 0 };
	uint64_t offset = address - segment->p_vaddr;
	return file_bytes(file, segment->p_offset + offset, MIN(size, segment->p_filesz - offset));
}

static bool has_index(const struct module_file *file)
{
	for (size_t index = 0; index < file->segment_count; index++) {
		if (file->segments[index].p_type == PT_GNU_EH_FRAME)
			return true;
	}
	return false;
}

static void find_tables(const struct module_file *file, struct unwind_tables *found)
{
	static const char *const go_sections[] = { GO_DATA_SECTIONS };

	const Elf64_Shdr *section = has_index(file) ? NULL : find_section(file, ".eh_frame");
	if (section) {
		found->frames.entries_address = section->sh_addr;
		found->frames.entries =
			loaded_bytes((void *)file, section->sh_addr, section->sh_size);
	}
	if ((section = find_section(file, ".debug_frame"))) {
		found->debug_frames.is_debug_frame = true;
		found->debug_frames.entries =
			file_bytes(file, section->sh_offset, section->sh_size);
	}
	for (size_t index = 0; index < ARRAY_LENGTH(go_sections); index++) {
		if (!(section = find_section(file, go_sections[index])))
			continue;
		struct go_search search = { file_bytes(file, section->sh_offset, section->sh_size),
					    section->sh_addr, .read = loaded_bytes,
					    .file = (void *)file };
		if ((section = find_section(file, ".rela.dyn")))
			search.relocations = file_bytes(file, section->sh_offset, section->sh_size);
		if (go_code_find(&found->go, &search))
			break;
	}
}

static void drop(struct entry *entry)
{
	struct module_tables *laid = entry->laid;
	size_t size = laid->size;
	STORE(entry->laid, NULL);
	unmap_private_memory(laid, size);
	room_release(size);
}

void file_tables_add(const struct loaded_module *module, const struct link_map *map)
{
	/* This spares the target's stack. */
	static struct unwind_tables found;

	const struct module_file *file = &module->file;
	found = (struct unwind_tables){ .has_v8 = symbol_find(map, V8_SYMBOL, NULL) };
	find_tables(file, &found);
	size_t size = module_tables_size(&found);
	struct entry *entry = entries;
	while (entry < entries + entries_used && entry->laid)
		entry++;
	if (!size || entry == entries + MAX_MODULES)
		return;
	struct module_tables *laid = size <= SMALL_TABLES ? room_take(size) : room_map(size);
	if (!laid)
		return;
	module_tables_lay_out(
		laid, (uintptr_t)laid, &found, module->bias,
		segments_checksum(file->segments, file->segment_count * sizeof(Elf64_Phdr)));
	entry->map = map;
	STORE(entry->bias, module->bias);
	STORE(entry->laid, laid);
	if (entry == entries + entries_used)
		ADD(entries_used, 1);
}

void file_tables_forget_unloaded(bool (*is_loaded)(const struct link_map *map))
{
	for (struct entry *entry = entries; entry < entries + entries_used; entry++) {
		if (entry->laid && !is_loaded(entry->map))
			drop(entry);
	}
}

const struct unwind_tables *file_tables_find(const struct code_module *module)
{
	for (uint32_t index = LOAD(entries_used); index--;) {
		const struct module_tables *laid = LOAD(entries[index].laid);
		if (laid && LOAD(entries[index].bias) == module->bias &&
		    laid->checksum == segments_checksum(module->segments,
							module->segment_count * sizeof(Elf64_Phdr)))
			return &laid->tables;
	}
	return NULL;
}
