#include "recorder/sources/kmem/programs.h"

#include <bpf/btf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "common/starts_with.h"
#include "common/units.h"
#include "recorder/kernel/features.h"
#include "recorder/kernel/machine.h"

enum probe_method { BY_FENTRY, BY_KPROBES, NO_PROBES };

enum { MAX_ATTEMPTS = 16 };

/* The prototype has a private pointer in front of the tracepoint's arguments. NULL if absent. */
static const struct btf_type *find_tracepoint(const struct btf *types, const char *name)
{
	char type_name[64];
	snprintf(type_name, sizeof(type_name), "btf_trace_%s", name);
	int id = btf__find_by_name_kind(types, type_name, BTF_KIND_TYPEDEF);
	if (id < 0)
		return NULL;
	const struct btf_type *pointer = btf__type_by_id(types, btf__type_by_id(types, id)->type);
	return btf__type_by_id(types, pointer->type);
}

static bool passes_cache(const struct btf *types, const char *name)
{
	enum { PARAMETER = 3 };

	const struct btf_type *prototype = find_tracepoint(types, name);
	return prototype && btf_vlen(prototype) > PARAMETER &&
	       btf_is_ptr(btf__type_by_id(types, btf_params(prototype)[PARAMETER].type));
}

static bool may_allow(const struct btf *types, enum probe_method method)
{
	struct error *switched_off AUTO_ERROR = kernel_check_function_hooks();
	if (method == NO_PROBES || switched_off)
		return method == NO_PROBES;
	return method == BY_FENTRY ? kernel_allows_fentry(types, "kmem_cache_free_bulk")
				   : kernel_has_kprobes();
}

/* A section names the kind of hook and the function. Only the newest kernels have them all. */
static void choose_function_hooks(const struct bpf_object *object, const struct btf *types,
				  enum probe_method method)
{
	for (struct bpf_program *program = NULL;
	     (program = bpf_object__next_program(object, program));) {
		const char *section = bpf_program__section_name(program);
		if (starts_with(section, "raw_tp/"))
			continue;
		const char *function = strchr(section, '/') + 1;
		bool is_absent = strstr(function, "nolock") &&
				 btf__find_by_name_kind(types, function, BTF_KIND_FUNC) < 0;
		bool is_chosen =
			method == (starts_with(section, "fentry/") ? BY_FENTRY : BY_KPROBES);
		bpf_program__set_autoload(program, is_chosen && !is_absent);
	}
}

static struct error *load(struct kmem_programs *programs, const struct source_context *context,
			  const struct btf *types, enum probe_method method)
{
	struct kmem_bpf *skeleton = programs->skeleton = kmem_bpf__open();
	if (!skeleton)
		return error_from_errno(errno, "cannot open the programs for kernel allocations");
	TRY(choose_build(skeleton->skeleton));
	skeleton->rodata->prototypes = (struct kmem_prototypes){
		.kmalloc_passes_cache = passes_cache(types, "kmalloc"),
		.cache_alloc_passes_cache = passes_cache(types, "kmem_cache_alloc"),
	};
	bpf_program__set_autoload(skeleton->progs.on_kmalloc_node,
				  find_tracepoint(types, "kmalloc_node"));
	bpf_program__set_autoload(skeleton->progs.on_cache_alloc_node,
				  find_tracepoint(types, "kmem_cache_alloc_node"));
	choose_function_hooks(skeleton->obj, types, method);
	programs->sees_bulk_frees = method != NO_PROBES;

	/* Physical memory has holes, most of them in the first 4 GiB. */
	uint64_t frames = 2 * sysconf(_SC_PHYS_PAGES) + 4 * GIB / getpagesize();
	bpf_map__set_max_entries(skeleton->maps.kept_pages, frames / 64);
	TRY(kernel_stacks_init(&programs->stacks, context->pipeline, SOURCE_KMEM,
			       context->kernel_names, skeleton->maps.kernel_stacks));
	return core_load(context->core, skeleton->skeleton, &skeleton->rodata->settings,
			 "the BPF programs for kernel allocations");
}

/* The page frame number (PFN) of the memory, or 0 without CAP_SYS_ADMIN. */
static uint64_t frame_of(const volatile void *memory)
{
	int map AUTO_CLOSE = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	uint64_t entry;
	off_t place = (off_t)((uintptr_t)memory / getpagesize() * sizeof(entry));
	return pread(map, &entry, sizeof(entry), place) == sizeof(entry)
		       ? entry & ((1ULL << 55) - 1)
		       : 0;
}

/*
 * Where the tracepoint does not name an object's cache, the object's struct page does. The programs
 * find their way there from a large kmalloc of the recorder's, which takes whole pages. A read of a
 * sysctl makes one. An interrupt may take pages meanwhile, so two results have to agree.
 */
static struct error *find_pages_of_objects(volatile struct kmem_control *control)
{
	size_t size = 3 * (size_t)getpagesize();
	char *text AUTO_FREE = NULL;
	TRY_ALLOCATE(text, size);
	int file AUTO_CLOSE = open("/proc/sys/kernel/ostype", O_RDONLY | O_CLOEXEC);
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		uint64_t before = control->page_of_zero;
		if (pread(file, text, size, 0) > 0 && before && control->page_of_zero == before)
			return NULL;
	}
	return error_create("cannot tell the caches of this kernel's objects");
}

/*
 * The tracepoints give a pointer into the kernel's array of struct page (the vmemmap), whose start
 * is randomised. The recorder finds the start by taking a page itself and looking up its PFN. Where
 * it may not read PFNs, the array's alignment gives the start on a machine of up to 64 GiB.
 */
static struct error *find_first_page(volatile struct kmem_control *control)
{
	const uint64_t alignment = kernel_vmemmap_alignment;

	for (int attempt = 0; attempt < MAX_ATTEMPTS && !control->first_page; attempt++) {
		char *memory =
			mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		TRY_MEMORY(memory != MAP_FAILED);
		*(volatile char *)memory = 1;
		uint64_t page = control->recorder_page;
		uint64_t frame = frame_of(memory);
		munmap(memory, 1);
		uint64_t first =
			frame ? page - frame * control->page_struct_size : page & -alignment;
		if (page && first % alignment == 0)
			control->first_page = first;
	}
	return control->first_page
		       ? NULL
		       : error_create("cannot tell the addresses of this kernel's pages");
}

struct error *kmem_programs_init(struct kmem_programs *programs,
				 const struct source_context *context)
{
	static const enum probe_method best_first[] = { BY_FENTRY, BY_KPROBES, NO_PROBES };

	struct btf *types AUTO(btf__free) = kernel_read_types();
	if (!types)
		return error_from_errno(errno, "cannot read the kernel's types");
	struct error *error = NULL;
	for (size_t index = 0; index < ARRAY_LENGTH(best_first); index++) {
		if (!may_allow(types, best_first[index]))
			continue;
		error_destroy(error);
		kmem_programs_deinit(programs);
		error = load(programs, context, types, best_first[index]);
		if (!error)
			break;
	}
	if (error || context->core->load_only)
		return error;
	struct kmem_bpf *skeleton = programs->skeleton;
	if (!skeleton->rodata->prototypes.cache_alloc_passes_cache)
		TRY(find_pages_of_objects(&skeleton->bss->control));
	return find_first_page(&skeleton->bss->control);
}

void kmem_programs_deinit(struct kmem_programs *programs)
{
	kernel_stacks_deinit(&programs->stacks);
	kmem_bpf__destroy(TAKE(programs->skeleton));
}

static uint64_t take_misses(struct kmem_programs *programs, size_t index)
{
	uint64_t skipped = count_skipped_runs(*programs->skeleton->skeleton->progs[index].prog);
	uint64_t misses = skipped - MIN(skipped, programs->misses[index]);
	programs->misses[index] += misses;
	return misses;
}

/*
 * The kernel skips a program that is running on the CPU already, so some have a second copy,
 * NAME_twin, which comes next in the skeleton. An event is missed only if both were skipped.
 */
uint64_t kmem_programs_take_misses(struct kmem_programs *programs)
{
	const struct bpf_prog_skeleton *list = programs->skeleton->skeleton->progs;
	uint64_t total = 0;
	for (size_t index = 0; index < KMEM_PROGRAM_COUNT; index++) {
		uint64_t misses = take_misses(programs, index);
		if (index + 1 < KMEM_PROGRAM_COUNT && strstr(list[index + 1].name, "_twin")) {
			uint64_t by_twin = take_misses(programs, ++index);
			misses = MIN(misses, by_twin);
		}
		total += misses;
	}
	return total;
}
