#include "recorder/targets/regions.h"

#include <errno.h>

#include "common/starts_with.h"
#include "recorder/system/clock.h"
#include "recorder/system/mapped_file.h"

/* JITs that keep writable and executable views of their code map it from memory files. */
static bool is_memory_file(const char *path)
{
	return starts_with(path, "/memfd:") || starts_with(path, "/dev/") ||
	       starts_with(path, "/SYSV") || starts_with(path, "/anon_hugepage");
}

static struct error *open_file(struct binaries *binaries, uint32_t tid,
			       const struct code_region *code, const char *path, uint64_t time,
			       struct binary **binary, bool *is_copy)
{
	errno = 0;
	int descriptor =
		mapped_file_open(tid, code, clock_read(CLOCK_REALTIME) - clock_now() + time);
	*is_copy = descriptor < 0;
	if (*is_copy)
		descriptor = mapped_file_open_copy(tid, code);
	if (descriptor < 0 && errno == EMFILE)
		return error_create("the recorder has run out of descriptors; raise ulimit -Hn");
	if (descriptor < 0)
		return error_create("it is gone, has changed or is out of reach");
	return binaries_acquire(binaries, descriptor, path, binary);
}

static struct error *name_module(struct binaries *binaries, enum module_kind kind, const char *path,
				 struct region *region)
{
	struct module module = { .kind = kind };
	TRY(catalog_add_passing_string(binaries->catalog, path, &module.path));
	return catalog_add(binaries->catalog, TABLE_MODULES, &module, &region->module);
}

static struct error *use_binary(const struct code_region *code, struct region *region)
{
	uint64_t shift;
	if (!elf_file_code_shift(region->binary->elf, code->file_offset, code->size, &shift)) {
		binary_release(TAKE(region->binary));
		return error_create("its headers describe no code at the mapped offset");
	}
	region->shift = code->file_offset + shift - code->start;
	region->module = region->binary->module;
	return NULL;
}

struct error *region_describe(struct binaries *binaries, uint32_t tid,
			      const struct code_region *code, uint64_t time, struct region *region,
			      struct error **problem)
{
	*region = (struct region){ .start = code->start,
				   .end = code->start + code->size,
				   .from = time };
	char path[PATH_MAX];
	mapped_file_path(tid, code, path);

	bool vdso = strcmp(path, "[vdso]") == 0;
	if (!vdso && (path[0] != '/' || path[1] == '/'))
		return name_module(binaries, MODULE_ANONYMOUS,
				   path[0] == '[' ? path : "[anonymous]", region);

	struct code_region file = *code;
	file.file_offset = vdso ? 0 : code->file_offset;
	bool is_copy = false;
	struct error *error =
		vdso ? binaries_acquire_vdso(binaries, &region->binary)
		     : open_file(binaries, tid, code, path, time, &region->binary, &is_copy);
	if (!error)
		error = use_binary(&file, region);
	if (error && error_number(error) == ENOMEM)
		return error;
	if (error && is_memory_file(path)) {
		error_destroy(error);
		return name_module(binaries, MODULE_ANONYMOUS, "[anonymous]", region);
	}

	region->file_offset = file.file_offset;
	if (!error && is_copy)
		*problem =
			error_create("overlayfs has copied %s since it was mapped: its names come "
				     "from the copy, and uprobes would miss an allocator in it",
				     path);
	if (!error)
		return NULL;
	/* A file that is not ELF, such as a .NET assembly, has no allocator to warn of. */
	if (error_number(error) == ELIBBAD)
		*problem = error_create("%s is 32-bit code, which is not traced", path);
	else if (error_number(error) != ENOEXEC)
		*problem = error_create("the functions of %s have no names, and an allocator in it "
					"would be unseen: %s",
					path, error_message(error));
	error_destroy(error);
	region->shift = code->file_offset - code->start;
	return name_module(binaries, MODULE_UNREADABLE, path, region);
}

struct error *region_record(struct pipeline *pipeline, uint32_t image, struct region *region)
{
	struct mapping mapping = {
		.time = order_trace_time(&pipeline->order, region->from),
		.start = region->start,
		.size = region->end - region->start,
		.file_offset = region->file_offset,
		.module_address = region->start + region->shift,
		.image = image,
		.module = region->module,
	};
	uint32_t id;
	region->in_catalog = true;
	return catalog_add(&pipeline->catalog, TABLE_MAPPINGS, &mapping, &id);
}

struct error *regions_record_suppressing(struct pipeline *pipeline, uint32_t image,
					 struct address_space *space)
{
	VECTOR_FOR_EACH(region, &space->regions) {
		const struct module *module = catalog_module(&pipeline->catalog, region->module);
		if (!region->in_catalog && module_has_suppressions(module))
			TRY(region_record(pipeline, image, region));
	}
	return NULL;
}
