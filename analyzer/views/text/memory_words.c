#include "analyzer/views/text/memory_words.h"

#include "analyzer/views/text/finding_words.h"

enum { FRAMES_SHOWN = 3, LEAST_PART_SHOWN = 100 };

const struct memory_part_row memory_parts[PART_COUNT] = {
	[PART_HEAP_LIVE] = { "heap_live", "live heap" },
	[PART_HEAP_OVERHEAD] = { "heap_overhead", "allocator overhead and fragmentation" },
	[PART_STACKS] = { "stacks", "stacks" },
	[PART_ANONYMOUS] = { "anonymous", "other mappings" },
	[PART_FILE] = { "file", "mapped files" },
	[PART_SHARED] = { "shared", "shared memory" },
	[PART_UNKNOWN] = { "unknown", "memory of unknown use" },
};

const struct memory_section memory_sections[MEMORY_SECTIONS] = {
	{ PART_HEAP_OVERHEAD, "pins", "Live blocks that pin free pages", "block", "blocks" },
	{ PART_STACKS, "thread_stacks", "Threads' stacks", "stack", "stacks" },
	{ PART_ANONYMOUS, "mappings", "Mappings", "mapping", "mappings" },
	{ PART_FILE, "file_mappings", "Mapped files", "mapping", "mappings" },
	{ PART_SHARED, "shared_mappings", "Shared memory", "mapping", "mappings" },
};

const struct memory_site *memory_sites_of(const struct memory_explanation *explanation,
					  enum memory_part part, size_t *count)
{
	const struct memory_site *first = NULL;
	*count = 0;
	VECTOR_FOR_EACH(site, &explanation->sites) {
		if (site->part == part && !(*count)++)
			first = site;
	}
	return first;
}

size_t memory_count_notable(const struct memory_summary *summary, const struct memory_site *sites,
			    size_t count)
{
	while (count && sites[count - 1].bytes < summary->end.rss / LEAST_PART_SHOWN)
		count--;
	return count;
}

void memory_write_basis(const struct memory_summary *summary, FILE *file)
{
	fprintf(file, " at %s%s", format_duration(summary->measured_at).text,
		summary->end.processes > 1 ? " or later" : "");
	if (summary->has_change && summary->change_from)
		fprintf(file, ", against %s", format_duration(summary->change_from).text);
	if (summary->end.processes > 1)
		fprintf(file, ", of %s processes with shared pages counted once",
			format_count(summary->end.processes).text);
}

void memory_put_origin(const struct own_frames *own, uint32_t call, struct buffer *text)
{
	call = own_frames_first(own, call);
	for (int shown = 0; !shown || (call && shown < FRAMES_SHOWN); shown++) {
		buffer_printf(text, "%s", shown ? " < " : "");
		frame_put(own->symbols, call, text);
		call = own_frames_caller(own, call);
	}
}
