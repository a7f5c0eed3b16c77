#include "recorder/sources/heap_inject/modules.h"

#include <errno.h>

#include "common/starts_with.h"
#include "recorder/system/clock.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/moved_code.h"
#include "recorder/targets/ptrace/memory.h"
#include "recorder/targets/ptrace/registers.h"

void inventory_deinit(struct inventory *inventory)
{
	vector_deinit(&inventory->modules);
	vector_deinit(&inventory->agents);
}

void plans_deinit(struct map *plans)
{
	MAP_FOR_EACH(entry, plans)
		patch_plan_destroy(entry->pointer);
	map_deinit(plans);
}

struct stocktaking {
	struct inventory *inventory;
	struct processes *processes;
	struct process *process;
	int memory;
	struct map *plans;
	uint64_t time;
};

static struct error *find_plan(struct map *plans, struct binary *binary, struct patch_plan **plan)
{
	struct map_entry *entry;
	TRY(map_insert(plans, binary->serial, &entry));
	*plan = entry->pointer;
	if (!*plan)
		TRY(patch_plan_create(binary, plan));
	/* They are read now, so that the target is not stopped for it. */
	binary_file_tables(binary);
	entry->pointer = *plan;
	return NULL;
}

/* V8 maps a part of its program a second time, and a library is mapped piece by piece. */
static bool is_loaded_at(const struct patch_plan *plan, uint64_t bias, int memory)
{
	Elf64_Phdr segments[64];
	size_t size = plan->segment_count * sizeof(*segments);
	return size && size <= sizeof(segments) &&
	       memory_read(memory, bias + plan->segments, segments, size) &&
	       segments_checksum(segments, size) == plan->checksum;
}

static bool is_same_code(const struct region *region, const struct code_region *code)
{
	return region && region->binary && region->binary->identity.st_ino == code->inode &&
	       region->file_offset - region->start == code->file_offset - code->start;
}

static bool is_agent(const struct code_region *code)
{
	return starts_with(code->path, "/memfd:" AGENT_FILE);
}

static struct error *take_agent(void *context, const struct code_region *code)
{
	struct inventory *inventory = context;
	return is_agent(code) ? VECTOR_PUSH(&inventory->agents, code->start) : NULL;
}

struct error *inventory_find_agents(struct inventory *inventory, uint32_t tid)
{
	return procfs_visit_code(tid, take_agent, inventory);
}

static struct error *take_region(void *context, const struct code_region *code)
{
	const struct stocktaking *taking = context;
	struct inventory *inventory = taking->inventory;
	struct process *process = taking->process;
	if (is_agent(code))
		return take_agent(inventory, code);
	const struct region *region =
		address_space_find(&process->space, code->start, taking->time);
	if (!is_same_code(region, code)) {
		TRY(processes_map(taking->processes, process->pid, code, taking->time));
		region = address_space_find(&process->space, code->start, taking->time);
	}
	if (!region || !region->binary)
		return NULL;
	struct patch_plan *plan;
	TRY(find_plan(taking->plans, region->binary, &plan));
	struct mapped_module module = {
		{ code->start, code->size }, -region->shift, region->binary, .plan = plan
	};
	/* mprotect splits a mapping, as where a program moves some of its code to huge pages. */
	VECTOR_FOR_EACH(known, &inventory->modules) {
		if (known->binary == module.binary && known->bias == module.bias) {
			known->code.size = code->start + code->size - known->code.start;
			return NULL;
		}
	}
	return is_loaded_at(plan, module.bias, taking->memory)
		       ? VECTOR_PUSH(&inventory->modules, module)
		       : NULL;
}

struct error *inventory_take(struct inventory *inventory, struct processes *processes,
			     struct process *process, int memory, struct map *plans)
{
	struct stocktaking taking = { inventory, processes, process, memory, plans, clock_now() };
	return moved_code_visit(procfs_running_thread(process->pid), take_region, &taking);
}

struct error *inventory_publish(const struct inventory *inventory, int memory,
				const struct agent_layout *layout, uint64_t tables)
{
	struct module_table *table AUTO_FREE = malloc(sizeof(*table));
	TRY_MEMORY(table);
	table->count = MIN(inventory->modules.count, MAX_KNOWN_MODULES);
	for (size_t index = 0; index < table->count; index++) {
		const struct mapped_module *module = &inventory->modules.items[index];
		uint64_t entry = elf_file_header(module->binary->elf)->e_entry;
		table->modules[index] = (struct known_module){
			.code = module->code,
			.bias = module->bias,
			.entry = entry ? module->bias + entry : 0,
			.segments = module->bias + module->plan->segments,
			.segment_count = module->plan->segment_count,
			.checksum = module->plan->checksum,
			.tables = tables,
		};
	}
	const struct known_modules *known = layout->modules;
	uint64_t version;
	bool is_done = memory_read(memory, (uintptr_t)&known->version, &version, sizeof(version)) &&
		       memory_write(memory, (uintptr_t)&known->tables[++version % 2], table,
				    (char *)&table->modules[table->count] - (char *)table) &&
		       memory_write(memory, (uintptr_t)&known->version, &version, sizeof(version));
	return is_done ? NULL : error_of_kind(ESRCH, "its memory cannot be written");
}

/* A recorder that was killed has left its stub, and a stopped thread may still be in that. */
static bool is_untouched(const struct mapped_module *module, int memory, uint64_t address,
			 size_t size)
{
	uint8_t loaded[LARGEST_STUB];
	uint8_t stored[LARGEST_STUB] = { 0 };
	const GElf_Phdr *segment =
		elf_file_segment_at(module->binary->elf, module->plan->code_end - 1);
	if (segment && module->binary->descriptor >= 0 &&
	    pread(module->binary->descriptor, stored, size,
		  (off_t)(address - module->bias - segment->p_vaddr + segment->p_offset)) < 0)
		return false;
	return segment && memory_read(memory, address, loaded, size) &&
	       memcmp(loaded, stored, size) == 0;
}

uint64_t inventory_find_padding(const struct inventory *inventory, int memory, uint64_t ip,
				size_t size)
{
	VECTOR_FOR_EACH(module, &inventory->modules) {
		uint64_t start = module->bias + module->plan->code_end;
		uint64_t end = roundup(start, page_size());
		if (end - module->code.start > module->code.size || !stub_reaches(end, ip))
			continue;
		for (; end - start >= size; end -= size) {
			if (is_untouched(module, memory, end - size, size))
				return end - size;
		}
	}
	return 0;
}
