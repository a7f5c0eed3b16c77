#include "analyzer/models/modules.h"

static int compare_rows(const void *left_row, const void *right_row)
{
	const struct module_row *left = left_row;
	const struct module_row *right = right_row;
	return COMPARE(right->frames, left->frames) ?: COMPARE(left->module, right->module);
}

struct error *module_list_gather(const struct playback *playback, bool lists_unused,
				 module_list *list)
{
	const struct catalog *catalog = playback->catalog;
	uint32_t count = catalog_count(catalog, TABLE_MODULES);
	struct use {
		uint64_t frames;
		uint64_t nameless;
		bool mapped;
		bool selected;
	} *uses AUTO_FREE = NULL;
	TRY_ALLOCATE(uses, count);
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAMES); id++) {
		const struct frame *frame = catalog_frame(catalog, id);
		uses[frame->module].frames++;
		uses[frame->module].nameless +=
			!frame->name && !frame->later_name && !frame->location;
	}
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		uses[mapping->module].mapped = true;
		uses[mapping->module].selected |= playback_selects(playback, mapping->image);
	}

	for (uint32_t id = 1; id < count; id++) {
		/* A source file of Python has no symbols to find. */
		if ((uses[id].mapped && !uses[id].selected) || !(uses[id].frames || lists_unused) ||
		    catalog_module(catalog, id)->kind == MODULE_PYTHON)
			continue;
		/* No debuginfod server is asked about a module without frames. */
		struct module_row row = { .module = id,
					  .frames = uses[id].frames,
					  .nameless = uses[id].nameless };
		TRY(debuginfo_describe(playback->symbols.debuginfo, id, row.frames > 0,
				       &row.symbols));
		TRY(VECTOR_PUSH(list, row));
	}
	VECTOR_SORT(list, compare_rows);
	return NULL;
}
