#include "recorder/agent/hooks/frame_index.h"

#include "common/unwind/eh_frame.h"
#include "recorder/agent/engine/room.h"
#include "recorder/agent/hooks/patching.h"

/* Only the file's section headers say where .eh_frame is. */
static bool find_entries(struct eh_frame *frames, const struct loaded_module *module)
{
	static const char wanted[] = ".eh_frame";

	const struct module_file *file = &module->file;
	size_t names = ((const Elf64_Ehdr *)file->bytes)->e_shstrndx;
	for (size_t index = 0; names < file->section_count && index < file->section_count;
	     index++) {
		const Elf64_Shdr *section = &file->sections[index];
		uint64_t name = file->sections[names].sh_offset + section->sh_name;
		const Elf64_Phdr *segment = module_file_segment(file, PT_LOAD, section->sh_addr);
		if (name > file->size - sizeof(wanted) ||
		    memcmp(file->bytes + name, wanted, sizeof(wanted)) != 0 || !segment ||
		    !(segment->p_flags & PF_R) ||
		    section->sh_size > segment->p_vaddr + segment->p_memsz - section->sh_addr)
			continue;
		frames->index_base = frames->entries_address = module->bias + section->sh_addr;
		frames->entries =
			cursor_over((const void *)frames->entries_address, section->sh_size);
		return true;
	}
	return false;
}

/* Returns their count. `rows` may be NULL. */
static size_t list_rows(const struct eh_frame *frames, struct eh_frame_index_row *rows)
{
	size_t count = 0;
	struct fde fde;
	for (uint64_t next = 0, offset; eh_frame_next(frames, &next, &offset, &fde);) {
		if (rows && fde.size)
			rows[count] = (struct eh_frame_index_row){ fde.start - frames->index_base,
								   offset };
		count += fde.size != 0;
	}
	return count;
}

/* Shell's sort, since qsort may allocate. */
static void sort_rows(struct eh_frame_index_row *rows, size_t count)
{
	for (size_t gap = count / 2; gap; gap = gap == 2 ? 1 : gap * 5 / 11) {
		for (size_t index = gap; index < count; index++) {
			struct eh_frame_index_row row = rows[index];
			size_t place = index;
			for (; place >= gap && rows[place - gap].function > row.function;
			     place -= gap)
				rows[place] = rows[place - gap];
			rows[place] = row;
		}
	}
}

const struct eh_frame *frame_index_build(const struct code_module *program)
{
	static struct eh_frame frames;

	for (size_t index = 0; index < program->segment_count; index++) {
		if (program->segments[index].p_type == PT_GNU_EH_FRAME)
			return NULL;
	}
	struct loaded_module module;
	if (!loaded_module_open(&module, (const struct link_map *)program->key, ROLE_PROGRAM))
		return NULL;
	size_t count = find_entries(&frames, &module) ? list_rows(&frames, NULL) : 0;
	module_file_close(&module.file);
	struct eh_frame_index_row *rows = count ? room_map(count * sizeof(*rows)) : NULL;
	if (!rows)
		return NULL;
	sort_rows(rows, list_rows(&frames, rows));
	frames.index = cursor_over(rows, count * sizeof(*rows));
	return &frames;
}
