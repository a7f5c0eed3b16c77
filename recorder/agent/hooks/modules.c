#include "recorder/agent/hooks/modules.h"

#include "recorder/agent/engine/code.h"
#include "recorder/agent/engine/symbols.h"
#include "recorder/agent/engine/walk.h"
#include "recorder/agent/hooks/file_tables.h"

enum { MAX_FIRST_MODULES = 128 };

uintptr_t loader_start;
uintptr_t loader_size;

static const struct r_debug *loader;

/* The list up to the loader's own entry. These came with the program, and stay. */
static struct code_module first_modules[MAX_FIRST_MODULES];
static size_t first_count;
static const struct link_map *last_of_first;

/* How many threads are reading the rest of the list. */
static int32_t readers;

/* False unless the segments are that module's. */
static bool take_segments(struct code_module *module, const struct link_map *map,
			  const Elf64_Phdr *segments, size_t count, uint64_t entry)
{
	*module = (struct code_module){ .key = (uintptr_t)map,
					.start = UINT64_MAX,
					.bias = map->l_addr,
					.entry = entry,
					.segments = segments,
					.segment_count = count };
	bool fits = false;
	for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
		uint64_t address = map->l_addr + segment->p_vaddr;
		fits |= segment->p_type == PT_DYNAMIC && address == (uintptr_t)map->l_ld;
		if (segment->p_type == PT_LOAD) {
			module->start = MIN(module->start, address & -page_size());
			module->end = MAX(module->end, address + segment->p_memsz);
		}
	}
	return fits;
}

/* BOLT moves the program headers to a new segment, whose address is the same as its offset. */
static bool has_segments_in_reach(const Elf64_Ehdr *header)
{
	uint64_t size = header->e_phnum * sizeof(Elf64_Phdr);
	uint64_t start = (uintptr_t)header + header->e_phoff;
	return header->e_phoff + size <= MACHINE_SMALLEST_PAGE ||
	       (size <= MACHINE_SMALLEST_PAGE && page_is_readable(start & -MACHINE_SMALLEST_PAGE) &&
		page_is_readable((start + size - 1) & -MACHINE_SMALLEST_PAGE));
}

static bool take_header(struct code_module *module, const struct link_map *map, const void *near)
{
	const Elf64_Ehdr *header = (const void *)((uintptr_t)near & -MACHINE_SMALLEST_PAGE);
	return header && memcmp(header, ELFMAG, SELFMAG) == 0 && has_segments_in_reach(header) &&
	       take_segments(module, map, (const void *)((const char *)header + header->e_phoff),
			     header->e_phnum, header->e_entry ? header->e_entry + map->l_addr : 0);
}

static bool take_program(struct code_module *module, const struct link_map *map)
{
	return map == loader->r_map && getauxval &&
	       take_segments(module, map, (const void *)getauxval(AT_PHDR), getauxval(AT_PHNUM),
			     getauxval(AT_ENTRY));
}

/*
 * A link map does not say where the ELF header is. Linkers put the hash table on its page; where a
 * tool has moved that, the module's addresses start at 0. One that is not found gets no extent.
 */
static void describe(struct code_module *module, const struct link_map *map)
{
	if (!take_program(module, map) &&
	    !take_header(module, map, dynamic_address(map, DT_GNU_HASH)) &&
	    !take_header(module, map, dynamic_address(map, DT_SYMTAB)) &&
	    !take_header(module, map, (const void *)map->l_addr))
		*module = (struct code_module){ .key = (uintptr_t)map };
}

/* The kernel leaves the gaps between the loader's segments free, so libraries can lie there. */
static bool holds(const struct code_module *module, uint64_t address)
{
	if (address < module->start || module->end <= address)
		return false;
	for (size_t index = 0; index < module->segment_count; index++) {
		const Elf64_Phdr *segment = &module->segments[index];
		if (segment->p_type == PT_LOAD &&
		    address - module->bias - segment->p_vaddr < segment->p_memsz)
			return true;
	}
	return false;
}

const struct link_map *modules_init(void)
{
	extern HIDDEN const Elf64_Dyn own_dynamic_section[] __asm__("_DYNAMIC");

	loader = &_dl_debug_addr ? _dl_debug_addr : &_r_debug;
	const struct link_map *agent = loader->r_map;
	while (agent->l_next && agent->l_ld != own_dynamic_section)
		agent = agent->l_next;

	for (const struct link_map *map = loader->r_map; map; map = map->l_next) {
		struct code_module module;
		describe(&module, map);
		if (first_count < MAX_FIRST_MODULES) {
			first_modules[first_count++] = module;
			last_of_first = map;
		}
		if (!holds(&module, loader->r_brk))
			continue;
		/* musl unloads nothing, and its loader is the whole library. */
		if (!&_dl_debug_addr) {
			loader_start = module.start;
			loader_size = module.end - module.start;
			/* A program that names this variable has a copy, which goes stale. */
			loader = symbol_find(map, "_r_debug", NULL) ?: loader;
		}
		break;
	}
	return agent;
}

/* While a thread reads, every free takes the slow path, where the loader's are recognised. */
static void count_readers(int change)
{
	__atomic_sub_fetch(&session.skips_frees, change, __ATOMIC_SEQ_CST);
	__atomic_add_fetch(&readers, change, __ATOMIC_SEQ_CST);
}

void modules_follow_fork(void)
{
	if (readers)
		count_readers(-readers);
}

static bool search_list(uint64_t address, struct code_module *module)
{
	for (size_t index = 0; index < first_count; index++) {
		if (holds(&first_modules[index], address)) {
			*module = first_modules[index];
			return true;
		}
	}
	bool found = false;
	count_readers(1);
	for (const struct link_map *map = last_of_first; !found && (map = LOAD(map->l_next));) {
		/* Any other module may be half unmapped. Code comes before the dynamic section. */
		if (map->l_addr <= address && address < (uintptr_t)map->l_ld) {
			describe(module, map);
			found = holds(module, address);
		}
	}
	count_readers(-1);
	return found;
}

const struct link_map *module_at(const void *address)
{
	if (find_object) {
		struct found_object found;
		return find_object(address, &found) == 0 ? found.map : NULL;
	}
	struct code_module module;
	return search_list((uintptr_t)address, &module) ? (const void *)module.key : NULL;
}

static bool find_module(uint64_t address, struct code_module *module)
{
	if (!find_object)
		return search_list(address, module);
	struct found_object found;
	if (find_object((const void *)address, &found) != 0)
		return false;
	/* The program's `start` may be a later segment's. */
	if (found.map == loader->r_map)
		*module = first_modules[0];
	else if (!take_header(module, found.map, found.start))
		*module = (struct code_module){ .key = (uintptr_t)found.map,
						.start = (uintptr_t)found.start,
						.end = (uintptr_t)found.end };
	return true;
}

bool modules_find(uint64_t address, struct code_module *module)
{
	if (!find_module(address, module))
		return false;
	module->tables = file_tables_find(module);
	return true;
}

const struct link_map *module_named(const char *part)
{
	count_readers(1);
	const struct link_map *map = loader->r_map;
	while (map && !strstr(map->l_name ?: "", part))
		map = LOAD(map->l_next);
	count_readers(-1);
	return map;
}

bool modules_notice_loader_free(struct thread *thread, uintptr_t block)
{
	code_notice_unloading(thread, block);
	/* The link map is off the list by now, so a reader that starts later cannot come to it. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return !LOAD(readers) || loader->r_state != RT_DELETE;
}
