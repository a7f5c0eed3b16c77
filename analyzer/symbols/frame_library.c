#include "analyzer/symbols/frame_library.h"

#include <pthread.h>

#include "analyzer/symbols/copies.h"

struct frame_library {
	enum symbol_detail detail;
	struct catalog catalog;
	struct debuginfo *debuginfo;
	VECTOR(struct shelf {
		/* Only `kernel`, `host` and `wall_clock_start`, which bear on finding its files. */
		struct trace_header origin;
		id_list frames;
	}) modules;
	pthread_mutex_t lock;
};

struct error *frame_library_create(const struct debuginfo_options *options,
				   struct frame_library **library)
{
	struct frame_library *created AUTO(frame_library_destroy) = NULL;
	TRY_ALLOCATE(created, 1);
	*created = (struct frame_library){ options->detail, .lock = PTHREAD_MUTEX_INITIALIZER };
	TRY(catalog_init(&created->catalog));
	TRY(debuginfo_create(&created->catalog, &(struct trace_header){ 0 }, options,
			     &created->debuginfo));
	*library = TAKE(created);
	return NULL;
}

void frame_library_destroy(struct frame_library *library)
{
	if (!library)
		return;
	VECTOR_FOR_EACH(shelf, &library->modules)
		vector_deinit(&shelf->frames);
	vector_deinit(&library->modules);
	debuginfo_destroy(library->debuginfo);
	catalog_deinit(&library->catalog);
	free(library);
}

/* A file without a build id is trusted only if all that ran it did so here, since its last change.
 */
static struct error *add_module(struct frame_library *library, const struct catalog *catalog,
				const struct trace_header *origin, uint32_t *id)
{
	bool is_baked = catalog_module(catalog, *id)->debug_source;
	TRY(copy_module(&library->catalog, catalog, id));
	if (!is_baked)
		catalog_module(&library->catalog, *id)->debug_source = 0;
	TRY(VECTOR_EXTEND(&library->modules, (size_t)*id + 1));
	struct shelf *shelf = &library->modules.items[*id];
	if (!shelf->frames.count)
		shelf->origin = *origin;
	if (shelf->origin.host != origin->host)
		shelf->origin.host = 0;
	shelf->origin.wall_clock_start =
		MIN(shelf->origin.wall_clock_start, origin->wall_clock_start);
	return NULL;
}

struct error *frame_library_add(struct frame_library *library, const struct catalog *catalog,
				const struct trace_header *header)
{
	struct trace_header origin = { .wall_clock_start = header->wall_clock_start,
				       .host = header->host,
				       .kernel = header->kernel };
	TRY(copy_string(&library->catalog, catalog, &origin.host));
	TRY(copy_string(&library->catalog, catalog, &origin.kernel));
	uint32_t *copies AUTO_FREE = NULL; /* of the modules */
	TRY_ALLOCATE(copies, catalog_count(catalog, TABLE_MODULES));
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_FRAMES); id++) {
		if (!frame_lacks_detail(catalog, id, library->detail))
			continue;
		uint32_t module = catalog_frame(catalog, id)->module;
		if (!copies[module]) {
			copies[module] = module;
			TRY(add_module(library, catalog, &origin, &copies[module]));
		}
		uint32_t known = catalog_count(&library->catalog, TABLE_FRAMES);
		uint32_t frame = id;
		TRY(copy_frame(&library->catalog, catalog, copies[module], &frame));
		if (frame == known)
			TRY(VECTOR_PUSH(&library->modules.items[copies[module]].frames, frame));
	}
	return NULL;
}

struct error *frame_library_resolve(struct frame_library *library)
{
	VECTOR_FOR_EACH(shelf, &library->modules)
		TRY(debuginfo_resolve_from(library->debuginfo, &shelf->origin, &shelf->frames));
	return NULL;
}

static struct error *answer(struct catalog *known, struct catalog *catalog, const uint32_t *frames,
			    size_t count)
{
	uint32_t module = catalog_frame(catalog, frames[0])->module;
	TRY(copy_module(known, catalog, &module));
	for (size_t index = 0; index < count; index++) {
		uint32_t id = frames[index];
		TRY(copy_frame(known, catalog, module, &id));
		id = catalog_frame(known, id)->location;
		TRY(copy_location(catalog, known, &id));
		if (id)
			catalog_frame(catalog, frames[index])->location = id;
	}
	return NULL;
}

struct error *frame_library_answer(struct frame_library *library, struct catalog *catalog,
				   const uint32_t *frames, size_t count)
{
	pthread_mutex_lock(&library->lock);
	struct error *error = answer(&library->catalog, catalog, frames, count);
	pthread_mutex_unlock(&library->lock);
	return error;
}
