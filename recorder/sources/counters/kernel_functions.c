#include "recorder/sources/counters/kernel_functions.h"

#include <errno.h>

#include "common/units.h"
#include "recorder/kernel/features.h"
#include "recorder/sources/counters/kernel_code.h"
#include "recorder/system/clock.h"

#define CHECK_INTERVAL (200 * MILLISECOND)

/* `program` is the descriptor of the BPF program that has the function, or 0 for the kernel. */
static struct error *attach_trampoline(const struct counting_programs *shared,
				       struct kernel_function *function, int program,
				       const char *name)
{
	TRY(counting_programs_open_copy(shared, function->number, &function->programs));
	struct counters_bpf *copy = function->programs;
	struct bpf_program *const ends[] = { copy->progs.count_fentry, copy->progs.count_fexit };
	for (size_t index = 0; index < ARRAY_LENGTH(ends); index++) {
		bpf_program__set_autoload(ends[index], true);
		if (bpf_program__set_attach_target(ends[index], program, name) != 0)
			return error_from_errno(errno, "the BTF lacks it");
	}
	return counting_programs_load(shared, copy);
}

static struct error *attach_kprobes(const struct counting_programs *shared,
				    struct kernel_function *function, const char *name)
{
	TRY(counting_programs_open_copy(shared, function->number, &function->programs));
	struct counters_bpf *copy = function->programs;
	bpf_program__set_autoload(copy->progs.count_kprobe, true);
	bpf_program__set_autoload(copy->progs.count_kretprobe, true);
	TRY(counting_programs_load(shared, copy));
	if (shared->core->load_only)
		return NULL;
	copy->links.count_kprobe =
		bpf_program__attach_kprobe(copy->progs.count_kprobe, false, name);
	if (copy->links.count_kprobe)
		copy->links.count_kretprobe =
			bpf_program__attach_kprobe(copy->progs.count_kretprobe, true, name);
	if (copy->links.count_kretprobe)
		return NULL;
	if (errno == EADDRNOTAVAIL)
		return error_create("several kernel functions have that name; count a caller");
	return error_from_errno(errno, "the kernel allows neither fentry nor a kprobe there; count "
				       "a caller or a callee");
}

static struct error *attach_to_function(const struct counting_programs *shared,
					struct kernel_function *function,
					struct kernel_symbols *symbols)
{
	const char *name = function->request->name;
	TRY(kernel_function_find(symbols, name, &function->definitions));
	TRY(kernel_check_function_hooks());
	struct error *refusal AUTO_ERROR = attach_trampoline(shared, function, 0, name);
	if (!refusal)
		return NULL;
	if (kernel_has_kprobes())
		return attach_kprobes(shared, function, name);
	return error_create("this kernel refuses fentry programs%s and has no kprobes",
			    error_number(refusal) == EPERM ? "" : " there");
}

static struct error *attach_to_program(const struct counting_programs *shared,
				       struct kernel_function *function)
{
	struct loaded_program program = { .descriptor = -1 };
	TRY(loaded_program_find(function->request->name, &program));
	int descriptor AUTO_CLOSE = program.descriptor;
	struct error *refusal AUTO_ERROR =
		attach_trampoline(shared, function, descriptor, program.name);
	if (!refusal)
		return NULL;
	return error_number(refusal) == EPERM
		       ? error_create("this kernel refuses fentry programs")
		       : error_create("the kernel refuses fentry there, as it does on tracing "
				      "programs and those that are not JIT-compiled");
}

struct error *kernel_functions_init(struct kernel_functions *functions, struct pipeline *pipeline,
				    const count_requests *requests,
				    const struct counting_programs *programs)
{
	*functions = (struct kernel_functions){ .pipeline = pipeline, .shared = programs };
	struct kernel_symbols symbols CLEANUP(kernel_symbols_deinit) = { 0 };
	VECTOR_FOR_EACH(request, requests) {
		if (request->kind == COUNT_USER)
			continue;
		TRY(VECTOR_PUSH(
			&functions->all,
			(struct kernel_function){ request, .number = request - requests->items }));
		struct kernel_function *function = &functions->all.items[functions->all.count - 1];
		struct error *error = kernel_check_recursion_guard();
		if (!error)
			error = request->kind == COUNT_BPF
					? attach_to_program(programs, function)
					: attach_to_function(programs, function, &symbols);
		if (error)
			return error_wrap(error, "cannot count %s", request->text);
	}
	return NULL;
}

void kernel_functions_deinit(struct kernel_functions *functions)
{
	VECTOR_FOR_EACH(function, &functions->all)
		counters_bpf__destroy(function->programs);
	vector_deinit(&functions->all);
}

static uint64_t count_skipped(const struct kernel_function *function)
{
	uint64_t skipped = function->programs->bss->skipped_in_sending;
	for (struct bpf_program *program = NULL;
	     (program = bpf_object__next_program(function->programs->obj, program));)
		skipped += count_skipped_runs(program);
	return skipped;
}

struct error *kernel_functions_start(struct kernel_functions *functions)
{
	functions->checked_at = clock_now();
	VECTOR_FOR_EACH(function, &functions->all) {
		function->skipped = count_skipped(function);
		function->programs->bss->switched_on = true;
		if (function->definitions > 1)
			TRY(pipeline_warn(functions->pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
					  "%s counts only one of the %u functions of that name",
					  function->request->text, function->definitions));
	}
	return NULL;
}

/* A skipped run may or may not have been a target's call, so it is a gap and not a loss. */
static struct error *check_skipped(struct kernel_functions *functions, uint64_t time)
{
	bool any = false;
	VECTOR_FOR_EACH(function, &functions->all) {
		uint64_t skipped = count_skipped(function);
		any |= skipped > function->skipped;
		function->skipped = skipped;
	}
	uint64_t from = functions->checked_at;
	functions->checked_at = time;
	return any ? pipeline_add_gap(functions->pipeline, SOURCE_COUNTERS, EVERY_PROCESS, from,
				      time, "a probe was skipped because it came within another")
		   : NULL;
}

struct error *kernel_functions_update(struct kernel_functions *functions)
{
	uint64_t now = clock_now();
	return now - functions->checked_at < CHECK_INTERVAL ? NULL : check_skipped(functions, now);
}

struct error *kernel_functions_stop(struct kernel_functions *functions, uint64_t time)
{
	VECTOR_FOR_EACH(function, &functions->all) {
		function->programs->bss->switched_on = false;
		if (function->request->kind == COUNT_BPF && function->programs->bss->untraced_calls)
			TRY(pipeline_warn(
				functions->pipeline, SOURCE_COUNTERS, EVERY_PROCESS,
				"%s also ran in tasks that were not traced, which is not counted%s",
				function->request->text,
				functions->shared->core->settings.all_processes
					? ""
					: "; -a traces them"));
	}
	return check_skipped(functions, time);
}
