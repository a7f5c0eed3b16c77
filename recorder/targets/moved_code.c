#include "recorder/targets/moved_code.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/starts_with.h"
#include "recorder/system/clock.h"
#include "recorder/system/mapped_file.h"
#include "recorder/system/procfs.h"

/* libhugetlbfs copies code into a file, which it has deleted. */
static bool may_be_moved(const struct code_region *code)
{
	return !code->path[0] || starts_with(code->path, "//anon") ||
	       starts_with(code->path, "[anon") || starts_with(code->path, "/anon_hugepage") ||
	       strstr(code->path, "/libhugetlbfs.tmp.");
}

static bool is_file(const struct code_region *code)
{
	return code->inode && code->path[0] == '/' && !may_be_moved(code);
}

bool moved_code_is_known(const struct address_space *space, const char *program, uint32_t tid,
			 const struct code_region *code, uint64_t time)
{
	const struct region *old =
		may_be_moved(code) ? address_space_find(space, code->start, time) : NULL;
	if (!old || !old->binary || !region_is_current(old))
		return false;
	const struct region *last = address_space_find(space, code->start + code->size - 1, time);
	if (!last || last->binary != old->binary || last->shift != old->shift)
		return false;
	/* A library may have been unloaded, and a JIT have got its addresses. */
	return strcmp(old->binary->path, program) == 0 ||
	       procfs_maps_file(tid, old->binary->path, 0);
}

/* The neighbour tells where the file is loaded. Two segments may share its first page. */
static bool find_file_offset(const struct elf_file *elf, const struct code_region *neighbour,
			     struct code_region *code)
{
	uint64_t page = getpagesize();
	size_t count;
	const GElf_Phdr *segments = elf_file_segments(elf, &count);
	for (const GElf_Phdr *near = segments; near < segments + count; near++) {
		if (near->p_type != PT_LOAD || neighbour->file_offset + page <= near->p_offset ||
		    neighbour->file_offset >= near->p_offset + near->p_filesz)
			continue;
		uint64_t bias = neighbour->start - neighbour->file_offset -
				(near->p_vaddr - near->p_offset);
		uint64_t start = code->start - bias;
		for (const GElf_Phdr *text = segments; text < segments + count; text++) {
			if (text->p_type == PT_LOAD && text->p_flags & PF_X &&
			    start >= (text->p_vaddr & -page) &&
			    start < text->p_vaddr + text->p_filesz &&
			    start + code->size <= roundup(text->p_vaddr + text->p_filesz, page)) {
				code->file_offset = start - text->p_vaddr + text->p_offset;
				return true;
			}
		}
	}
	return false;
}

/* Makes the code a part of its neighbour's file, if that has its own code at those addresses. */
static bool adopt(uint32_t tid, const struct code_region *neighbour, struct code_region *code)
{
	if (!is_file(neighbour))
		return false;
	int descriptor = mapped_file_open(tid, neighbour, clock_read(CLOCK_REALTIME));
	struct elf_file *elf AUTO(elf_file_destroy) = NULL;
	if (descriptor >= 0)
		error_destroy(elf_file_open(descriptor, &elf));
	if (!elf || !find_file_offset(elf, neighbour, code))
		return false;
	code->inode = neighbour->inode;
	code->path = neighbour->path;
	return true;
}

struct line {
	char *text;
	size_t capacity;
	struct code_region region;
	bool is_code;
};

/* The previous line, the present one and the next. */
struct lines {
	struct line items[3];
};

static void lines_deinit(struct lines *lines)
{
	for (size_t index = 0; index < ARRAY_LENGTH(lines->items); index++)
		free(lines->items[index].text);
}

/* At the end of the file, the next line has a size of 0. */
static void lines_advance(struct lines *lines, FILE *maps)
{
	struct line next = { lines->items[0].text, .capacity = lines->items[0].capacity };
	const char *access = NULL;
	while (!access && getline(&next.text, &next.capacity, maps) > 0)
		access = procfs_parse_mapping(next.text, &next.region);
	next.is_code = access && access[2] == 'x';
	next.region = access ? next.region : (struct code_region){ 0 };
	*lines = (struct lines){ { lines->items[1], lines->items[2], next } };
}

struct error *moved_code_visit(uint32_t tid, code_region_visitor *visit, void *context)
{
	FILE *maps AUTO_FCLOSE = procfs_open(tid, "maps");
	if (!maps)
		return error_from_errno(errno, "cannot read /proc/%u/maps", tid);
	struct lines lines CLEANUP(lines_deinit) = { 0 };
	lines_advance(&lines, maps);
	while (lines.items[2].region.size) {
		lines_advance(&lines, maps);
		struct code_region code = lines.items[1].region;
		if (!lines.items[1].is_code)
			continue;
		if (may_be_moved(&code) && !adopt(tid, &lines.items[0].region, &code))
			adopt(tid, &lines.items[2].region, &code);
		TRY(visit(context, &code));
	}
	return NULL;
}
