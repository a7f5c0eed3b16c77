#include "recorder/agent/injected/modules.h"

#include "recorder/agent/calls/nesting.h"
#include "recorder/agent/engine/walk.h"

struct known_modules known_modules;

static bool search_table(const struct module_table *table, uint64_t address,
			 struct known_module *found)
{
	size_t low = 0;
	for (size_t high = MIN(table->count, MAX_KNOWN_MODULES); high - low > 1;) {
		size_t middle = (low + high) / 2;
		if (address < table->modules[middle].code.start)
			high = middle;
		else
			low = middle;
	}
	*found = table->modules[low];
	return address - found->code.start < found->code.size;
}

static bool look_up(uint64_t address, struct known_module *found)
{
	for (;;) {
		uint64_t version = LOAD(known_modules.version);
		bool is_found = search_table(&known_modules.tables[version % 2], address, found);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
		if (LOAD(known_modules.version) == version)
			return is_found;
	}
}

bool host_shares_module(uint64_t code, const void *function)
{
	struct known_module module;
	return look_up((uintptr_t)function, &module) && code - module.code.start < module.code.size;
}

/* The list lags behind an unloading, and other code may have come to the same address. */
static bool is_still_loaded(const struct known_module *module)
{
	size_t size = module->segment_count * sizeof(Elf64_Phdr);
	if (session.confined)
		return true;
	return page_is_readable(module->segments & -MACHINE_SMALLEST_PAGE) &&
	       (module->segments % MACHINE_SMALLEST_PAGE + size <= MACHINE_SMALLEST_PAGE ||
		page_is_readable((module->segments + size - 1) & -MACHINE_SMALLEST_PAGE)) &&
	       segments_checksum((const void *)module->segments, size) == module->checksum;
}

static const struct unwind_tables *find_tables(const struct known_module *module)
{
	for (const struct module_tables *laid = (const void *)module->tables; laid && laid->size;
	     laid = (const void *)((const char *)laid + laid->size)) {
		if (laid->bias == module->bias && laid->checksum == module->checksum)
			return &laid->tables;
	}
	return NULL;
}

bool modules_find(uint64_t address, struct code_module *module)
{
	struct known_module known = { .code = { session.host.code_start, session.host.code_size },
				      .bias = session.host.code_start,
				      .segments = (uintptr_t)own_segments(),
				      .segment_count = __ehdr_start.e_phnum };
	if (address - known.code.start >= known.code.size &&
	    !(look_up(address, &known) && is_still_loaded(&known)))
		return false;
	*module = (struct code_module){ .start = known.code.start,
					.end = known.code.start + known.code.size,
					.bias = known.bias,
					.entry = known.entry,
					.segments = (const void *)known.segments,
					.segment_count = known.segment_count,
					.tables = find_tables(&known) };
	return true;
}
