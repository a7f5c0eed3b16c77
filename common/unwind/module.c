#include "common/unwind/module.h"

enum { LONGEST_INSTRUCTION = 16 };

bool unwind_module_find_fde(const struct unwind_module *module, uint64_t address, struct fde *fde)
{
	return eh_frame_find(&module->tables.frames, address, fde) ||
	       eh_frame_find(&module->tables.debug_frames, address, fde);
}

struct cursor unwind_module_code(struct unwind_module *module, uint64_t address)
{
	uint64_t offset = address - module->window_start;
	if (offset >= module->window_size || module->window_size - offset < LONGEST_INSTRUCTION) {
		module->window_start = address;
		module->window_size = module->read_code(module->context, address, module->window,
							sizeof(module->window));
		offset = 0;
	}
	return cursor_over(module->window + offset, module->window_size - offset);
}

bool unwind_module_has(struct unwind_module *module, uint64_t address, const char *bytes,
		       size_t size)
{
	struct cursor code = unwind_module_code(module, address);
	return cursor_left(&code) >= size && memcmp(code.at, bytes, size) == 0;
}
