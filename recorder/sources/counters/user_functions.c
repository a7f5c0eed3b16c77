#include "recorder/sources/counters/user_functions.h"

#include <string.h>

#include "recorder/agent/protocol.h"
#include "recorder/sources/counters/user_names.h"
#include "recorder/sources/counters/user_plan.h"
#include "recorder/system/messages.h"
#include "recorder/system/plain_file.h"
#include "recorder/uprobes/bindings.h"

struct user_function {
	const struct count_request *request;
	uint16_t number; /* of the request */
	char *path; /* the file's, without links; NULL unless there is such a file here */
	struct binary *awaited; /* that file, if it was not loaded at the start */
	bool found;
	const char *refusal;
};

typedef VECTOR(struct binary *) binary_vector;

struct user_functions {
	struct targets *targets;
	struct probe_program program;
	struct bindings *bindings;
	VECTOR(struct user_function) all;
	bool checked;
	struct map plans; /* a probe_vector by a binary's serial */
	/* These get probes before they are loaded, so that not even their first call is missed. */
	binary_vector awaited;
	struct map awaiting; /* by pid, the generation that has those probes */
};

/* "libc" and "libc.so" both stand for libc.so.6. */
static bool is_short_for(const char *typed, const char *name)
{
	size_t length = strlen(typed);
	return strncmp(typed, name, length) == 0 &&
	       (!name[length] || name[length] == '.' || name[length] == ' ');
}

static bool is_in(const struct user_function *function, const struct binary *binary)
{
	const char *file = function->request->file;
	if (binary->descriptor < 0)
		return false;
	if (function->awaited)
		return binary == function->awaited;
	/* The agent's hooks pass each call on to the real function, so it would count twice. */
	if (!file)
		return strcmp(basename(binary->path), PRELOAD_LIBRARY) != 0;
	return strcmp(binary->path, file) == 0 || strcmp(binary->path, function->path ?: "") == 0 ||
	       is_short_for(file, basename(binary->path)) ||
	       is_short_for(file, elf_file_soname(binary->elf));
}

static struct error *warn_of_limits(struct pipeline *pipeline, const char *text,
				    const struct counted_code *code)
{
	if (code->lacks_exits)
		TRY(pipeline_warn(pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
				  "%s has exits that cannot be probed; calls that take them are "
				  "unmatched",
				  text));
	if (code->jumps_away)
		TRY(pipeline_warn(pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
				  "%s can end in a jump to %s, and is counted only up to there",
				  text, code->callee ?: "another function"));
	return NULL;
}

static struct error *plan_function(struct user_functions *functions, struct user_function *function,
				   struct binary *binary, probe_vector *plan)
{
	const struct count_request *request = function->request;
	struct counted_code code = { 0 };
	TRY(user_plan_add(binary, request->name, function->number, plan, &code));
	function->found |= code.found;
	if (!code.refusal)
		return warn_of_limits(functions->targets->pipeline, request->text, &code);
	function->refusal = code.refusal;
	if (!functions->checked)
		return NULL;
	return pipeline_warn(functions->targets->pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
			     "cannot count %s in %s: %s", request->text, binary->path,
			     code.refusal);
}

static struct error *find_plan(struct user_functions *functions, struct binary *binary,
			       probe_vector **plan)
{
	struct map_entry *entry;
	TRY(map_insert(&functions->plans, binary->serial, &entry));
	*plan = entry->pointer;
	if (*plan)
		return NULL;
	TRY_ALLOCATE(*plan, 1);
	entry->pointer = *plan;
	VECTOR_FOR_EACH(function, &functions->all) {
		if (is_in(function, binary))
			TRY(plan_function(functions, function, binary, *plan));
	}
	return NULL;
}

static bool holds(const binary_vector *binaries, const struct binary *binary)
{
	VECTOR_FOR_EACH(held, binaries) {
		if (*held == binary)
			return true;
	}
	return false;
}

static bool needs_probes(void *context, struct binary *binary)
{
	struct user_functions *functions = context;
	probe_vector *plan = NULL;
	struct error *error AUTO_ERROR = find_plan(functions, binary, &plan);
	return error || (plan->count && !holds(&functions->awaited, binary));
}

static struct error *attach_plan(struct user_functions *functions, struct probe_site *site,
				 struct binary *binary)
{
	probe_vector *plan = NULL;
	TRY(find_plan(functions, binary, &plan));
	union counting_cookie cookie = { .bits = 0 };
	cookie.generation = site->generation;
	site->request.cookie_bits = cookie.bits;
	site->request.binary = binary;
	site->request.program = functions->program;
	site->request.probes = plan->items;
	site->request.count = plan->count;
	return probes_attach(&site->request, site->descriptors);
}

static struct error *attach(void *context, struct probe_site *site, struct binary *binary)
{
	struct user_functions *functions = context;
	const struct map_entry *set = map_find(&functions->awaiting, site->process->pid);
	if (functions->awaited.count && (!set || set->value != site->generation)) {
		TRY(map_set(&functions->awaiting, site->process->pid, site->generation));
		VECTOR_FOR_EACH(awaited, &functions->awaited)
			TRY(attach_plan(functions, site, *awaited));
	}
	return holds(&functions->awaited, binary) ? NULL : attach_plan(functions, site, binary);
}

static struct error *list_loaded(const struct processes *processes, binary_vector *binaries)
{
	MAP_FOR_EACH(entry, &processes->by_pid) {
		const struct process *process = entry->pointer;
		VECTOR_FOR_EACH(region, &process->space.regions) {
			if (region->binary && !holds(binaries, region->binary))
				TRY(VECTOR_PUSH(binaries, region->binary));
		}
	}
	return NULL;
}

/*
 * Opens a file that no target has loaded yet, so that it can be probed in advance. A bare library
 * name that matches no file here is no error, since the loader may find it later.
 */
static struct error *await_file(struct user_functions *functions, struct user_function *function,
				binary_vector *known)
{
	const char *file = function->request->file;
	VECTOR_FOR_EACH(binary, known) {
		if (is_in(function, *binary))
			return NULL;
	}
	struct stat identity;
	int descriptor = function->path ? open_plain_file(function->path, 0, &identity) : -1;
	if (descriptor < 0 && (strchr(file, '/') || !strstr(file, ".so")))
		return error_create("%s is not loaded, and there is no such file to read; give its "
				    "path",
				    file);
	if (descriptor < 0)
		return NULL;
	TRY(binaries_acquire(&functions->targets->processes.binaries, descriptor, function->path,
			     &function->awaited));
	if (holds(known, function->awaited))
		return NULL;
	TRY(VECTOR_PUSH(known, function->awaited));
	return VECTOR_PUSH(&functions->awaited, function->awaited);
}

static struct error *check_found(const struct user_function *function, const binary_vector *known)
{
	const struct count_request *request = function->request;
	if (function->found)
		return function->refusal ? error_create("%s", function->refusal) : NULL;
	struct near_name near = { 0 };
	bool searched = !request->file;
	VECTOR_FOR_EACH(binary, known) {
		if (!is_in(function, *binary))
			continue;
		searched = true;
		TRY(user_names_find_near((*binary)->elf, request->name, &near));
	}
	if (!searched) {
		say("%s is not loaded yet; with its path, %s would be checked and probed at once",
		    request->file, request->name);
		return NULL;
	}
	const char *where = request->file ?: "the target";
	if (near.name[0])
		return error_create("%s has no such function; did you mean %s?", where, near.name);
	return error_create("%s has no such function, or it is inlined or stripped%s", where,
			    request->file ? "" : "; for code that comes later, say user:FILE:FUNC");
}

static struct error *refuse(const struct user_function *function, struct error *cause)
{
	return cause ? error_wrap(cause, "cannot count %s", function->request->text) : NULL;
}

static struct error *check_all(struct user_functions *functions)
{
	binary_vector known CLEANUP(vector_deinit) = { 0 };
	TRY(list_loaded(&functions->targets->processes, &known));
	VECTOR_FOR_EACH(function, &functions->all) {
		if (function->request->file)
			TRY(refuse(function, await_file(functions, function, &known)));
	}
	probe_vector *plan;
	VECTOR_FOR_EACH(binary, &known)
		TRY(find_plan(functions, *binary, &plan));
	VECTOR_FOR_EACH(function, &functions->all)
		TRY(refuse(function, check_found(function, &known)));
	return NULL;
}

struct error *user_functions_update(struct user_functions *functions, bool *has_more_work)
{
	struct launch *launch = &functions->targets->launch;
	if (!functions->checked) {
		bool launches = functions->targets->config->kind == TARGET_COMMAND;
		bool held = launch->state == LAUNCH_HELD && !launch_is_in_wrapper(launch);
		struct error *error = held || !launches ? check_all(functions) : NULL;
		if (error) {
			launch_abandon(launch);
			return error;
		}
		functions->checked = held || !launch_is_traced(launch);
	}
	return bindings_update(functions->bindings, has_more_work);
}

struct error *user_functions_notice(struct user_functions *functions,
				    const struct process_change *change)
{
	if (change->kind == PROCESS_EXITED)
		map_remove(&functions->awaiting, change->process->pid);
	return bindings_notice(functions->bindings, change);
}

struct error *user_functions_stop(struct user_functions *functions, uint64_t time)
{
	TRY(bindings_stop(functions->bindings, time));
	VECTOR_FOR_EACH(function, &functions->all) {
		if (!function->found)
			TRY(pipeline_warn(functions->targets->pipeline, SOURCE_COUNTERS,
					  EVERY_PROCESS,
					  "%s was not counted: no code that was loaded has it",
					  function->request->text));
	}
	return NULL;
}

struct error *user_functions_create(struct targets *targets, const count_requests *requests,
				    const struct counting_programs *programs,
				    struct user_functions **functions)
{
	TRY_ALLOCATE(*functions, 1);
	struct user_functions *created = *functions;
	*created = (struct user_functions){ targets, .program = programs->on_user_probe };
	VECTOR_FOR_EACH(request, requests) {
		if (request->kind != COUNT_USER)
			continue;
		struct user_function function = { request, .number = request - requests->items };
		function.path = request->file ? realpath(request->file, NULL) : NULL;
		TRY(VECTOR_PUSH(&created->all, function));
	}
	struct binding_hooks hooks = { SOURCE_COUNTERS,
				       bpf_map__fd(programs->first->maps.generations), needs_probes,
				       attach, created };
	return bindings_create(targets, hooks, &created->bindings);
}

void user_functions_destroy(struct user_functions *functions)
{
	if (!functions)
		return;
	bindings_destroy(functions->bindings);
	VECTOR_FOR_EACH(function, &functions->all) {
		free(function->path);
		binary_release(function->awaited);
	}
	MAP_FOR_EACH(entry, &functions->plans) {
		if (entry->pointer)
			vector_deinit(entry->pointer);
		free(entry->pointer);
	}
	vector_deinit(&functions->all);
	vector_deinit(&functions->awaited);
	map_deinit(&functions->plans);
	map_deinit(&functions->awaiting);
	free(functions);
}
