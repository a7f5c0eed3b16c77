#include "recorder/agent/engine/code.h"

#include "recorder/agent/engine/code_pages.h"
#include "recorder/agent/engine/code_reports.h"
#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/engine/writer.h"

enum { MAX_MODULES = 8192 };

struct cached_rule rule_cache[RULE_CACHE_SIZE];

static uint64_t unloadings;

/* The keys of the modules that were reported after the start, with 0 in free slots. */
static uintptr_t modules[MAX_MODULES];
static uint32_t modules_used;

/* A product of odd numbers is never 0, and the large factor spreads versions over all bits. */
uint64_t code_version(void)
{
	return (LOAD(unloadings) * 2 + 1) * 0xd6e8feb86659fd93;
}

void code_forget_loaded_later(void)
{
	memset(modules, 0, modules_used * sizeof(*modules));
	code_pages_clear();
	if (modules_used)
		unloadings++;
	modules_used = 0;
}

void code_void_rules(struct thread *thread)
{
	ADD(unloadings, 1);
	session_refresh_threads(thread);
}

void code_notice_unloading(struct thread *thread, uintptr_t key)
{
	bool found = false;
	for (uint32_t index = LOAD(modules_used); index--;) {
		if (LOAD(modules[index]) == key && REPLACE(modules[index], key, 0)) {
			filter_count(key, -1);
			found = true;
		}
	}
	if (found)
		code_void_rules(thread);
}

/* False if the module could not be noted, so its unloading would leave cached rules stale. */
static bool report_module(struct writer *writer, const struct code_module *module, uint64_t address)
{
	if (!session.host.arguments || code_came_at_start(address))
		return true;
	for (uint32_t index = LOAD(modules_used); index--;) {
		if (LOAD(modules[index]) == module->key)
			return true;
	}
	if (!code_report_module(writer, module))
		return false;
	for (uint32_t index = 0; index < MAX_MODULES; index++) {
		if (LOAD(modules[index]) || !REPLACE(modules[index], 0, module->key))
			continue;
		filter_count(module->key, 1);
		raise_to(&modules_used, index + 1);
		return true;
	}
	return false;
}

/* Only a readable one counts. */
static struct cursor find_segment(void *context, uint64_t address, uint64_t *start)
{
	const struct code_module *module = context;
	for (size_t index = 0; index < module->segment_count; index++) {
		const Elf64_Phdr *segment = &module->segments[index];
		*start = module->bias + segment->p_vaddr;
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_R &&
		    address - *start < segment->p_memsz)
			return cursor_over((const void *)*start, segment->p_memsz);
	}
	*start = address;
	return cursor_over("", 0);
}

/* The rest of the segment that holds the address. */
static struct cursor loaded_bytes(struct code_module *module, uint64_t address)
{
	uint64_t start;
	struct cursor bytes = find_segment(module, address, &start);
	cursor_slice(&bytes, address - start);
	return bytes;
}

static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	/* A guess may stray into data, or into a page that the program has protected. */
	uint64_t page = address & -MACHINE_SMALLEST_PAGE;
	struct cursor code = loaded_bytes(context, address);
	size = MIN(size, cursor_left(&code));
	if (!size || !page_is_readable(page))
		return 0;
	uint64_t in_page = page + MACHINE_SMALLEST_PAGE - address;
	if (size > in_page && !page_is_readable(page + MACHINE_SMALLEST_PAGE))
		size = in_page;
	memcpy(bytes, code.at, size);
	return size;
}

/* Sets up `unwind` for the workspace's `module`. */
static struct unwind_module *prepare_module(struct code_workspace *workspace)
{
	static const struct unwind_tables no_tables;

	struct code_module *module = &workspace->module;
	struct unwind_module *unwind = &workspace->unwind;
	unwind->tables = *(module->tables ?: &no_tables);
	unwind->entry = module->entry;
	unwind->read_code = read_code;
	unwind->context = module;
	unwind->window_size = 0;

	struct eh_frame *frames = &unwind->tables.frames;
	if (cursor_left(&frames->index))
		return unwind;
	frames->find_segment = find_segment;
	frames->module = module;
	for (size_t index = 0; index < module->segment_count; index++) {
		uint64_t header = module->bias + module->segments[index].p_vaddr;
		if (module->segments[index].p_type == PT_GNU_EH_FRAME &&
		    eh_frame_read_header(frames, loaded_bytes(module, header), header))
			frames->entries = loaded_bytes(module, frames->entries_address);
	}
	return unwind;
}

bool code_find_fde(void *context, uint64_t address, struct fde *fde, uint64_t *shift)
{
	struct code_workspace *workspace = context;
	*shift = 0;
	return session.host.find_module(address, &workspace->module) &&
	       unwind_module_find_fde(prepare_module(workspace), address, fde);
}

struct unwind_rule code_derive_rule(struct writer *writer, uint64_t address, uint64_t version)
{
	/*
	 * A library may later be loaded at an address that is in no module, so code_rule must not
	 * hit there. The checksum for the inverted version only spares another look at the maps.
	 */
	const uint64_t no_code = ~version;

	struct cached_rule *slot = rule_slot(address);
	struct code_workspace *workspace = &writer->walk.workspace;
	if (!session.host.find_module(address, &workspace->module)) {
		/* If the report fails, there may be code. The recorder checks too. */
		if (code_pages_have(address) ||
		    (LOAD(slot->checksum) != rule_checksum(address, no_code, 0) &&
		     (!code_report_anonymous(writer, address) || code_pages_have(address))))
			return (struct unwind_rule){ .kind = UNWIND_FRAME_POINTER };
		STORE(slot->checksum, rule_checksum(address, no_code, 0));
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	}
	if (!report_module(writer, &workspace->module, address))
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	python_notice_module(&workspace->module, version);

	struct unwind_module *module = prepare_module(workspace);
	struct unwind_rule rule = rule_in_module(module, address, &workspace->rule);
	if (rule.kind == UNWIND_GUESS)
		rule = guess_rule(module, address, &workspace->guess);
	uint64_t bits;
	memcpy(&bits, &rule, sizeof(bits));
	STORE(slot->rule, bits);
	STORE(slot->checksum, rule_checksum(address, version, bits));
	return rule;
}
