#include "recorder/agent/engine/code_reports.h"

#include <fcntl.h>
#include <limits.h>

#include "common/units.h"
#include "recorder/agent/engine/code_pages.h"
#include "recorder/agent/engine/number_text.h"
#include "recorder/agent/engine/writer.h"

/* Once a search of the maps has passed more lines than this, the process counts as crowded. */
enum { MAX_FIRST_RANGES = 1024, FEW_LINES = 128 };

/* A runtime may reserve gigabytes for code, so only this much on each side is noted at a time. */
#define NOTED_DISTANCE (4 * MIB)

struct range {
	uint64_t start;
	uint64_t end;
};

static struct range first_ranges[MAX_FIRST_RANGES];
static size_t first_count;
static bool is_crowded;

bool code_came_at_start(uint64_t address)
{
	for (size_t index = 0; index < first_count; index++) {
		if (first_ranges[index].start <= address && address < first_ranges[index].end)
			return true;
	}
	return false;
}

struct search {
	struct writer *writer;
	struct range wanted;
	enum { FOR_START, FOR_MODULE, FOR_ANONYMOUS } purpose;
	bool failed;
	uint32_t lines_before; /* up to the end of `wanted` */
	uint32_t lines_after;
};

static bool is_new_anonymous_code(const char *line, uint64_t start)
{
	const char *path = strchr(line, '/');
	return (!path || strncmp(path, "/memfd:", strlen("/memfd:")) == 0) &&
	       !code_pages_have(start) && !code_came_at_start(start);
}

/*
 * Takes a line "START-END PERMISSIONS ..." of the maps, and returns whether to read on. A search
 * for anonymous code reports all such code that it passes, and reads as far again as it had to. So
 * a few searches cover any number of regions, in whatever order those are used.
 */
static bool take_line(struct search *search, const char *line, size_t length)
{
	struct range range;
	const char *at = line;
	if (!read_hexadecimal(&at, '-', &range.start) || !read_hexadecimal(&at, ' ', &range.end))
		return true;
	bool takes_others = search->purpose == FOR_ANONYMOUS;
	if (range.start < search->wanted.end)
		search->lines_before++;
	else if (!takes_others || ++search->lines_after > search->lines_before)
		return false;
	bool is_wanted = range.start < search->wanted.end && search->wanted.start < range.end;
	if (at[2] != 'x' ||
	    !(is_wanted || (takes_others && is_new_anonymous_code(line, range.start))))
		return true;

	search->failed = !writer_put_bytes(search->writer, RECORD_CODE, 0, line,
					   MIN(length, PRELOAD_MAX_TEXT));
	if (search->failed)
		return false;
	if (search->purpose == FOR_START && first_count < MAX_FIRST_RANGES)
		first_ranges[first_count++] = range;
	if (takes_others) {
		uint64_t middle = is_wanted ? search->wanted.start : range.start;
		code_pages_add(middle - MIN(middle - range.start, NOTED_DISTANCE),
			       middle + MIN(range.end - middle, NOTED_DISTANCE));
	}
	return true;
}

/* Without the maps, an empty report has the recorder look for itself. */
static bool search_maps(struct search *search)
{
	long file =
		session.confined ? -1 : SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/maps", O_CLOEXEC);
	char *text = search->writer->text;
	size_t size = 0;
	bool more = file >= 0;
	bool read_any = false;
	while (more) {
		long got =
			SYSTEM_CALL(read, file, text + size, sizeof(search->writer->text) - size);
		if (got <= 0)
			break;
		read_any = true;
		char *line = text;
		char *end = text + size + got;
		for (char *stop; more && (stop = memchr(line, '\n', end - line)); line = stop + 1) {
			*stop = '\0';
			more = take_line(search, line, stop - line);
		}
		size = end - line;
		memmove(text, line, size);
	}
	if (file >= 0)
		SYSTEM_CALL(close, file);
	if (search->purpose != FOR_START && search->lines_before > FEW_LINES)
		STORE(is_crowded, true);
	if (read_any)
		return !search->failed;
	if (!writer_put_bytes(search->writer, RECORD_CODE, 0, "", 0))
		return false;
	if (search->purpose == FOR_ANONYMOUS)
		code_pages_add(search->wanted.start, search->wanted.end);
	return true;
}

void code_report_all(struct writer *writer)
{
	first_count = 0;
	/* The recorder takes the first file that it is told of for the program. */
	uint64_t entry = session.host.program_code;
	if (entry)
		search_maps(
			&(struct search){ writer, { entry, entry + 1 }, .purpose = FOR_MODULE });
	search_maps(&(struct search){ writer, { 0, UINT64_MAX }, .purpose = FOR_START });
}

static char *put_range_before(char *end, struct range range)
{
	return put_number_before(put_before(put_number_before(end, range.end, 16), "-"),
				 range.start, 16);
}

/*
 * Makes a segment's line of the maps from its link in map_files, which takes no search. NULL unless
 * the segment is one whole mapping of a file that is still at its path.
 */
static const char *make_line(struct writer *writer, const Elf64_Phdr *segment, uint64_t bias)
{
	enum { ROOM_BEFORE_PATH = 128 };

	uint64_t start = bias + segment->p_vaddr;
	struct range range = { start & -page_size(),
			       roundup(start + segment->p_memsz, page_size()) };
	char *path = writer->text + ROOM_BEFORE_PATH;
	path[-1] = '\0';
	const char *link = put_before(put_range_before(path - 1, range), "/proc/self/map_files/");
	long length = SYSTEM_CALL(readlinkat, AT_FDCWD, link, path, PATH_MAX);
	if (length <= 0 || length >= PATH_MAX)
		return NULL;
	path[length] = '\0';
	/* The link gets longer once its file is replaced, so the second look confirms the inode. */
	struct stat *file = &writer->walk.workspace.file;
	if (strchr(path, '\n') || SYSTEM_CALL(newfstatat, AT_FDCWD, path, file) != 0 ||
	    SYSTEM_CALL(readlinkat, AT_FDCWD, link, path, PATH_MAX) != length)
		return NULL;
	char *line = put_number_before(put_before(path, " "), file->st_ino, 10);
	line = put_number_before(put_before(line, " 0:0 "), segment->p_offset & -page_size(), 16);
	return put_range_before(put_before(line, " r-xp "), range);
}

bool code_report_module(struct writer *writer, const struct code_module *module)
{
	code_pages_remove(module->start, module->end);
	bool is_reported = LOAD(is_crowded) && !session.confined && module->segment_count;
	for (size_t index = 0; is_reported && index < module->segment_count; index++) {
		const Elf64_Phdr *segment = &module->segments[index];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		const char *line = make_line(writer, segment, module->bias);
		if (line && !writer_put_bytes(writer, RECORD_CODE, 0, line, strlen(line)))
			return false;
		is_reported = line;
	}
	return is_reported ||
	       search_maps(&(struct search){
		       writer, { module->start, module->end }, .purpose = FOR_MODULE });
}

bool code_report_anonymous(struct writer *writer, uint64_t address)
{
	uint64_t page = address & -page_size();
	return search_maps(
		&(struct search){ writer, { page, page + page_size() }, .purpose = FOR_ANONYMOUS });
}
