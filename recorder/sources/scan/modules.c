#include "recorder/sources/scan/modules.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "recorder/sources/heap_inject/agent_file.h"
#include "recorder/system/clock.h"
#include "recorder/targets/regions.h"
#include "recorder/uprobes/imports.h"

void scan_modules_deinit(struct scan_modules *modules)
{
	VECTOR_FOR_EACH(module, &modules->list)
		binary_release(module->binary);
	vector_deinit(&modules->list);
	vector_deinit(&modules->malloc_data);
	*modules = (struct scan_modules){ 0 };
}

static struct span segment_span(const struct scan_module *module, const GElf_Phdr *segment)
{
	uint64_t start = module->bias + segment->p_vaddr;
	return (struct span){ start, start + segment->p_memsz };
}

struct error *scan_module_add_data(const struct scan_module *module, span_list *spans)
{
	size_t count;
	const GElf_Phdr *segments = elf_file_segments(module->binary->elf, &count);
	for (size_t index = 0; index < count; index++) {
		if (segments[index].p_type == PT_LOAD && segments[index].p_flags & PF_W)
			TRY(VECTOR_PUSH(spans, segment_span(module, &segments[index])));
	}
	return NULL;
}

static struct span whole_span(const struct scan_module *module)
{
	struct span whole = { UINT64_MAX, 0 };
	size_t count;
	const GElf_Phdr *segments = elf_file_segments(module->binary->elf, &count);
	for (size_t index = 0; index < count; index++) {
		struct span span = segment_span(module, &segments[index]);
		if (segments[index].p_type == PT_LOAD)
			whole = (struct span){ MIN(whole.start, span.start),
					       MAX(whole.end, span.end) };
	}
	return whole;
}

/* An ordinary user cannot open the target's memory file, so the recorder makes one like it. */
static struct error *add_injected_agent(struct scan_modules *modules, struct binaries *binaries,
					const struct area *area)
{
	static int copy = -1;

	if (copy < 0) {
		int file AUTO_CLOSE = memfd_create(AGENT_FILE, MFD_CLOEXEC);
		if (file < 0 || !agent_file_write(file))
			return error_from_errno(errno, "the recorder cannot make a memory file");
		copy = take_descriptor(&file);
	}
	struct scan_module module = {
		.span = { area->start, area->start + agent_place_at(0).size },
		.bias = area->start,
		.role = ROLE_AGENT,
	};
	TRY(VECTOR_RESERVE(&modules->list, modules->list.count + 1));
	TRY(binaries_acquire(binaries, fcntl(copy, F_DUPFD_CLOEXEC, 0), AGENT_FILE,
			     &module.binary));
	return VECTOR_PUSH(&modules->list, module);
}

const char *name_hiding_runtime(const struct binary *binary)
{
	static const struct {
		const char *file;
		const char *name;
	} runtimes[] = { { "libjvm.so", "the JVM" },	 { "libcoreclr.so", ".NET" },
			 { "libnode.so", "V8" },	 { "libv8", "V8" },
			 { "libmozjs", "SpiderMonkey" }, { "libxul.so", "SpiderMonkey" } };

	GElf_Shdr header;
	if (elf_file_section(binary->elf, ".go.buildinfo", &header))
		return "Go";
	for (size_t index = 0; index < ARRAY_LENGTH(runtimes); index++) {
		if (starts_with(basename(binary->path), runtimes[index].file))
			return runtimes[index].name;
	}
	const struct elf_symbol *symbol = NULL;
	error_destroy(elf_file_function_named(binary->elf, "_ZN2v87Isolate7DisposeEv", &symbol));
	return symbol ? "V8" : NULL;
}

static struct error *learn_from(struct scan_modules *modules, struct scan_module *module)
{
	struct elf_file *elf = module->binary->elf;
	const char *soname = elf_file_soname(elf);
	const struct elf_symbol *own_malloc;
	TRY(elf_file_function_named(elf, "malloc", &own_malloc));
	module->malloc = own_malloc ? own_malloc->address + module->bias : 0;
	TRY(elf_file_variables(elf, &module->variables, &module->variable_count));
	if (strcmp(basename(module->binary->path), PRELOAD_LIBRARY) == 0) {
		module->role = ROLE_AGENT;
		return NULL;
	}
	/* Before version 2.32, glibc's loader exports a malloc that it uses only while it starts.
	 */
	if (strcmp(soname, "libc.so.6") == 0)
		module->role = ROLE_GLIBC;
	else if (own_malloc && !starts_with(soname, "ld-linux"))
		module->role = ROLE_ALLOCATOR;
	modules->has_glibc |= module->role == ROLE_GLIBC;
	if (module->role == ROLE_ALLOCATOR && !modules->other_allocator)
		modules->other_allocator = module->binary->path;
	modules->hiding_runtime = modules->hiding_runtime ?: name_hiding_runtime(module->binary);
	return NULL;
}

static struct error *add_module(struct scan_modules *modules, struct binaries *binaries,
				uint32_t tid, const struct area *area)
{
	struct code_region code = { area->start, area->end - area->start, area->file_offset,
				    area->inode, .path = area->name };
	struct region region;
	/* The data of a file that cannot be read is still scanned, as a mapping. */
	struct error *problem AUTO_ERROR = NULL;
	TRY(VECTOR_RESERVE(&modules->list, modules->list.count + 1));
	TRY(region_describe(binaries, tid, &code, clock_now(), &region, &problem));
	if (!region.binary)
		return NULL;
	struct scan_module *module = &modules->list.items[modules->list.count++];
	*module = (struct scan_module){ .bias = -region.shift, .binary = region.binary };
	module->span = whole_span(module);
	if (modules->list.count > 1)
		module->span.start = MAX(module->span.start, module[-1].span.end);
	return learn_from(modules, module);
}

/* A static program has neither a loader nor a name as a library. */
static struct error *find_malloc_data(struct scan_modules *modules)
{
	VECTOR_FOR_EACH(module, &modules->list) {
		const struct elf_file *elf = module->binary->elf;
		if (modules->has_glibc ? module->role == ROLE_GLIBC
				       : module->role != ROLE_AGENT && !elf_file_soname(elf)[0] &&
						 !elf_file_segment(elf, PT_INTERP))
			TRY(scan_module_add_data(module, &modules->malloc_data));
	}
	return NULL;
}

static struct error *may_ask_for_sizes(struct elf_file *elf, bool is_program, bool *may_ask)
{
	static const char *const names[] = {
		"malloc_usable_size",
		"je_malloc_usable_size",
		"nallocx",
		"sallocx",
		"tc_malloc_size",
		"tc_nallocx",
		"mi_usable_size",
		"mi_good_size",
	};

	for (size_t index = 0; index < ARRAY_LENGTH(names) && !*may_ask; index++) {
		/* A program that has its allocator built in calls it without an import. */
		const struct elf_symbol *built_in = NULL;
		if (is_program)
			TRY(elf_file_function_named(elf, names[index], &built_in));
		*may_ask = built_in || is_imported(elf, names[index]);
	}
	return NULL;
}

static struct error *find_use_of_slack(struct scan_modules *modules)
{
	bool is_static = true;
	VECTOR_FOR_EACH(module, &modules->list)
		is_static &= !elf_file_segment(module->binary->elf, PT_INTERP);
	VECTOR_FOR_EACH(module, &modules->list) {
		struct elf_file *elf = module->binary->elf;
		bool is_program =
			!elf_file_soname(elf)[0] && (is_static || elf_file_segment(elf, PT_INTERP));
		if (module->role != ROLE_AGENT)
			TRY(may_ask_for_sizes(elf, is_program, &modules->uses_slack));
	}
	return NULL;
}

struct error *scan_modules_read(struct scan_modules *modules, struct binaries *binaries,
				uint32_t tid, const memory_map *map)
{
	scan_modules_deinit(modules);
	VECTOR_FOR_EACH(area, map) {
		if (!area->is_executable || !area->inode || scan_modules_find(modules, area->start))
			continue;
		TRY(area->is_reels ? add_injected_agent(modules, binaries, area)
				   : add_module(modules, binaries, tid, area));
	}
	TRY(find_use_of_slack(modules));
	return find_malloc_data(modules);
}

const struct scan_module *scan_modules_find(const struct scan_modules *modules, uint64_t address)
{
	for (size_t low = 0, high = modules->list.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct scan_module *module = &modules->list.items[middle];
		if (span_holds(module->span, address))
			return module;
		if (address < module->span.start)
			high = middle;
		else
			low = middle + 1;
	}
	return NULL;
}

size_t scan_module_read(const struct scan_module *module, uint64_t address, void *bytes,
			size_t size)
{
	const GElf_Phdr *segment = elf_file_segment_at(module->binary->elf, address - module->bias);
	if (!segment)
		return 0;
	uint64_t skipped = address - module->bias - segment->p_vaddr;
	ssize_t got =
		pread(module->binary->descriptor, bytes, MIN(size, segment->p_filesz - skipped),
		      (off_t)(segment->p_offset + skipped));
	return MAX(got, 0);
}
