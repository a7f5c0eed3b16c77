#include "analyzer/symbols/debuginfo.h"

#include <assert.h>
#include <sys/utsname.h>

#include "analyzer/symbols/frame_library.h"
#include "analyzer/symbols/jit_names.h"
#include "analyzer/symbols/locate/advice.h"
#include "analyzer/symbols/locate/folder_index.h"
#include "analyzer/symbols/locate/worker.h"
#include "analyzer/symbols/module_job.h"
#include "common/lists.h"

const char *symbol_detail_name(unsigned detail)
{
	static const char *const names[] = {
		[DETAIL_RECORDED] = "recorded", [DETAIL_NAMES] = "names", [DETAIL_LINES] = "lines"
	};
	return detail < ARRAY_LENGTH(names) ? names[detail] : NULL;
}

struct module_state {
	struct module_symbols symbols;
	bool searched;
	bool warned;
	bool hopeless; /* no file was found, or a worker failed: do not try again */
	id_list pending; /* frames */
};

struct debuginfo {
	struct catalog *catalog;
	struct debuginfo_options options;
	struct search search;
	bool indexed;
	bool asked_before;
	uint32_t frames_done; /* all below this id were looked up */
	uint64_t failed_servers;
	struct advisor advisor;
	VECTOR(struct module_state) modules;
};

static void set_origin(struct search *search, const struct catalog *catalog,
		       const struct trace_header *header)
{
	const char *kernel = catalog_string(catalog, header->kernel);
	snprintf(search->kernel_release, sizeof(search->kernel_release), "%.*s",
		 (int)strcspn(kernel, " /"), kernel);
	if (search->kernel_release[0] == '.' || !search->kernel_release[0])
		snprintf(search->kernel_release, sizeof(search->kernel_release),
			 "unknown"); /* the release goes into paths */
	search->recorded_here_at = 0;
	struct utsname machine;
	if (uname(&machine) == 0 &&
	    strcmp(machine.nodename, catalog_string(catalog, header->host)) == 0)
		search->recorded_here_at = header->wall_clock_start;
}

struct error *debuginfo_create(struct catalog *catalog, const struct trace_header *header,
			       const struct debuginfo_options *options,
			       struct debuginfo **debuginfo)
{
	struct debuginfo *created = NULL;
	TRY_ALLOCATE(created, 1);
	created->catalog = catalog;
	created->options = *options;
	struct search *search = &created->search;
	*search = (struct search){ .folders = options->folders,
				   .folder_count = options->folder_count,
				   .sysroot = options->sysroot };
	set_origin(search, catalog, header);
	*debuginfo = created;
	return NULL;
}

void debuginfo_destroy(struct debuginfo *debuginfo)
{
	if (!debuginfo)
		return;
	VECTOR_FOR_EACH(state, &debuginfo->modules)
		vector_deinit(&state->pending);
	vector_deinit(&debuginfo->modules);
	advisor_deinit(&debuginfo->advisor);
	buffer_deinit(&debuginfo->search.index);
	free(debuginfo);
}

static bool can_have_files(enum symbol_detail detail, const struct module *module)
{
	if (detail == DETAIL_RECORDED)
		return false;
	if (module->kind == MODULE_FILE)
		return true;
	return module->build_id && (module->kind == MODULE_VDSO || module->kind == MODULE_KERNEL ||
				    module->kind == MODULE_KERNEL_MODULE);
}

static struct error *read_frame(struct debuginfo *debuginfo, uint32_t module, struct cursor *answer)
{
	struct catalog *catalog = debuginfo->catalog;
	uint64_t frame = cursor_varint(answer);
	uint64_t count = cursor_varint(answer);
	if (count > INLINE_MAX_DEPTH)
		cursor_fail(answer);
	uint32_t id = 0;
	for (; count && !answer->failed; count--) {
		struct location location = { .inlined_into = id };
		TRY(catalog_add_string(catalog, cursor_string(answer), &location.function));
		TRY(catalog_add_string(catalog, cursor_string(answer), &location.file));
		uint64_t line = cursor_varint(answer);
		location.line = line <= INT32_MAX ? line : 0;
		TRY(catalog_add(catalog, TABLE_LOCATIONS, &location, &id));
	}
	if (answer->failed || frame >= catalog_count(catalog, TABLE_FRAMES) ||
	    catalog_frame(catalog, frame)->module != module) {
		cursor_fail(answer);
		return NULL;
	}
	catalog_frame(catalog, frame)->location = id;
	const struct module_symbols *symbols = &debuginfo->modules.items[module].symbols;
	if (catalog_location(catalog, id)->file)
		catalog_module(catalog, module)->debug_source = symbols->path;
	return NULL;
}

/* A damaged file may have corrupted the worker, so its answer can affect only its own module. */
static struct error *read_answer(struct debuginfo *debuginfo, uint32_t module, struct cursor answer)
{
	struct module_symbols *symbols = &debuginfo->modules.items[module].symbols;
	while (cursor_left(&answer)) {
		switch (cursor_byte(&answer)) {
		case ANSWER_SOURCE: {
			static_assert(SYMBOLS_DWARF + 1 == SYMBOLS_BAKED,
				      "a worker finds the others");
			uint64_t source = cursor_varint(&answer);
			symbols->source = MIN(source, SYMBOLS_DWARF);
			TRY(catalog_add_string(debuginfo->catalog, cursor_string(&answer),
					       &symbols->path));
			break;
		}
		case ANSWER_PROBLEM:
			TRY(catalog_add_string(debuginfo->catalog, cursor_string(&answer),
					       &symbols->problem));
			break;
		case ANSWER_SERVERS:
			debuginfo->failed_servers |= cursor_varint(&answer);
			break;
		case ANSWER_WARNING:
			TRY(warnings_add(debuginfo->options.warnings, WARNING_LOUD, "%s",
					 cursor_string(&answer)));
			break;
		case ANSWER_FRAME:
			TRY(read_frame(debuginfo, module, &answer));
			break;
		default:
			return NULL;
		}
	}
	return NULL;
}

static struct error *index_folders(struct debuginfo *debuginfo)
{
	if (debuginfo->indexed)
		return NULL;
	debuginfo->indexed = true;
	struct search *search = &debuginfo->search;
	struct error *error AUTO_ERROR =
		folder_index_build(search->folders, search->folder_count, &search->index);
	return error ? warnings_add(debuginfo->options.warnings, WARNING_LOUD, "%s",
				    error_message(error))
		     : NULL;
}

static struct error *run_job(struct debuginfo *debuginfo, struct module_job job)
{
	TRY(index_folders(debuginfo));
	struct catalog *catalog = debuginfo->catalog;
	job.search = &debuginfo->search;
	job.catalog = catalog;
	job.detail = debuginfo->options.detail;
	job.failed_servers = debuginfo->failed_servers;
	struct buffer answer CLEANUP(buffer_deinit) = { 0 };
	struct error *failure AUTO_ERROR = worker_run(module_job_run, &job, &answer);
	TRY(read_answer(debuginfo, job.module, cursor_over(answer.bytes, answer.size)));

	struct module_state *state = &debuginfo->modules.items[job.module];
	state->searched = true;
	state->hopeless = failure || (job.use_servers && state->symbols.source == SYMBOLS_RECORDED);
	if (!failure)
		return NULL;
	if (state->symbols.path)
		failure = error_wrap(failure, "%s cannot be read",
				     catalog_string(catalog, state->symbols.path));
	return catalog_add_string(catalog, error_message(failure), &state->symbols.problem);
}

static struct error *warn_of_problem(struct debuginfo *debuginfo, uint32_t module)
{
	struct module_state *state = &debuginfo->modules.items[module];
	if (!state->symbols.problem || state->warned)
		return NULL;
	state->warned = true;
	const struct catalog *catalog = debuginfo->catalog;
	const char *name = basename(catalog_string(catalog, catalog_module(catalog, module)->path));
	return warnings_add(debuginfo->options.warnings, WARNING_LOUD,
			    "frames in %s lack detail: %s", name[0] ? name : "the kernel",
			    catalog_string(catalog, state->symbols.problem));
}

bool frame_lacks_detail(const struct catalog *catalog, uint32_t id, enum symbol_detail detail)
{
	const struct frame *frame = catalog_frame(catalog, id);
	/* A location can hold just a name, from a symbol table. */
	const struct location *location = catalog_location(catalog, frame->location);
	bool has_enough = detail == DETAIL_LINES
				  ? location->file || location->inlined_into
				  : !frame_wants_name(catalog, frame) || frame->location;
	return !has_enough && can_have_files(detail, catalog_module(catalog, frame->module));
}

static struct error *queue_frame(struct debuginfo *debuginfo, uint32_t id)
{
	const struct frame *frame = catalog_frame(debuginfo->catalog, id);
	if (!frame_lacks_detail(debuginfo->catalog, id, debuginfo->options.detail))
		return NULL;
	TRY(VECTOR_EXTEND(&debuginfo->modules, (size_t)frame->module + 1));
	struct module_state *state = &debuginfo->modules.items[frame->module];
	return state->hopeless ? NULL : VECTOR_PUSH(&state->pending, id);
}

static struct error *resolve_queued(struct debuginfo *debuginfo)
{
	for (uint32_t module = 0; module < debuginfo->modules.count; module++) {
		struct module_state *state = &debuginfo->modules.items[module];
		struct module_job job = { .module = module,
					  .frames = state->pending.items,
					  .frame_count = state->pending.count,
					  .use_servers = true };
		state->pending.count = 0;
		if (!job.frame_count)
			continue;
		if (debuginfo->options.library) {
			TRY(frame_library_answer(debuginfo->options.library, debuginfo->catalog,
						 job.frames, job.frame_count));
			continue;
		}
		/* A symbolized trace has all the detail that the module's files had to give. */
		if (!state->searched && catalog_module(debuginfo->catalog, module)->debug_source)
			state->warned = true;
		TRY(run_job(debuginfo, job));
		TRY(warn_of_problem(debuginfo, module));
	}
	return NULL;
}

struct error *debuginfo_resolve_all(struct debuginfo *debuginfo)
{
	uint32_t count = catalog_count(debuginfo->catalog, TABLE_FRAMES);
	if (debuginfo->frames_done == count)
		return NULL;
	for (; debuginfo->frames_done < count; debuginfo->frames_done++)
		TRY(queue_frame(debuginfo, debuginfo->frames_done));
	return resolve_queued(debuginfo);
}

struct error *debuginfo_resolve(struct debuginfo *debuginfo, const uint32_t *frames, size_t count)
{
	if (!count)
		return NULL;
	TRY(jit_names_remark(debuginfo->catalog, frames, count, debuginfo->options.warnings));
	if (debuginfo->asked_before || debuginfo->frames_done)
		return debuginfo_resolve_all(debuginfo);
	debuginfo->asked_before = true;
	for (size_t index = 0; index < count; index++)
		TRY(queue_frame(debuginfo, frames[index]));
	return resolve_queued(debuginfo);
}

struct error *debuginfo_resolve_from(struct debuginfo *debuginfo, const struct trace_header *origin,
				     const id_list *frames)
{
	set_origin(&debuginfo->search, debuginfo->catalog, origin);
	VECTOR_FOR_EACH(frame, frames)
		TRY(queue_frame(debuginfo, *frame));
	return resolve_queued(debuginfo);
}

struct error *debuginfo_describe(struct debuginfo *debuginfo, uint32_t id, bool use_servers,
				 struct module_symbols *symbols)
{
	struct catalog *catalog = debuginfo->catalog;
	TRY(VECTOR_EXTEND(&debuginfo->modules, catalog_count(catalog, TABLE_MODULES)));
	const struct module *module = catalog_module(catalog, id);
	const struct module_state *state = &debuginfo->modules.items[id];
	if (!state->searched && module->debug_source) {
		*symbols = (struct module_symbols){ SYMBOLS_BAKED, module->debug_source, 0, 0 };
		return NULL;
	}
	if (!state->searched && can_have_files(debuginfo->options.detail, module))
		TRY(run_job(debuginfo,
			    (struct module_job){ .module = id, .use_servers = use_servers }));
	*symbols = state->symbols;
	if (symbols->source >= SYMBOLS_GO_TABLE || debuginfo->options.detail == DETAIL_RECORDED)
		return NULL;
	struct module_identity identity = { module->kind, catalog_string(catalog, module->path),
					    catalog_string(catalog, module->build_id) };
	struct buffer advice CLEANUP(buffer_deinit) = { 0 };
	TRY(advisor_advise(&debuginfo->advisor, &debuginfo->search, &identity, &advice));
	return catalog_add_string(catalog, (const char *)advice.bytes, &symbols->advice);
}
