#include "recorder/stacks/python_stacks.h"

#include <bpf/bpf.h>

#include "bpf/python_wire.h"
#include "common/hash.h"
#include "common/string_printf.h"
#include "recorder/stacks/catalog_stacks.h"
#include "recorder/stacks/python_places.h"
#include "recorder/stacks/stack_cache.h"

/* A process that makes code without end starts this cache afresh at so many stacks. */
enum { MAX_CACHED_STACKS = 1 << 18 };

void python_process_deinit(struct python_process *python)
{
	map_deinit(&python->frames);
	map_deinit(&python->stacks);
}

/* A place is described only once, so its frame has to stay. */
void python_process_mark_rows(struct python_process *python, struct catalog_marks *marks)
{
	map_deinit(&python->stacks);
	catalog_mark_values(marks, TABLE_FRAMES, &python->frames);
	catalog_mark(marks, TABLE_FRAMES, python->unknown_frame);
	catalog_mark(marks, TABLE_MODULES, python->binary.module);
}

void python_tell_programs(const struct core *core, const struct process *process)
{
	struct python_process *python = process->stacks ? &process->stacks->python : NULL;
	if (!core || !python || !python->runtime || python->is_told || !process_is_running(process))
		return;
	struct wire_python told = { python->runtime, python->binary.layout };
	python->is_told = bpf_map_update_elem(core->pythons, &process->pid, &told, BPF_ANY) == 0;
	core->totals->any_python = true;
}

static void withdraw(const struct core *core, const struct process *process)
{
	if (process && process->stacks && process->stacks->python.is_told)
		bpf_map_delete_elem(core->pythons, &process->pid);
}

static struct error *warn_of_unknown(struct pipeline *pipeline, const struct binary *binary)
{
	uint32_t version = binary->python->version;
	char *what AUTO_FREE = version ? string_printf("this build of Python %u.%u", version >> 24,
						       version >> 16 & 0xff)
				       : strdup("a Python before 3.9");
	TRY_MEMORY(what);
	return pipeline_warn(pipeline, SOURCE_ALL & ~(SOURCE_KMEM | SOURCE_COUNTERS), EVERY_PROCESS,
			     "stacks have only native frames for %s, %s: Reel reads releases 3.9 "
			     "to 3.14 with the GIL",
			     what, binary->path);
}

static struct error *notice_region(struct pipeline *pipeline, struct process *process,
				   const struct region *region)
{
	if (!region->binary)
		return NULL;
	const struct python_binary *python;
	TRY(binary_python(region->binary, &python));
	if (!python || !python->is_known)
		return python ? warn_of_unknown(pipeline, region->binary) : NULL;
	struct stack_cache *cache;
	TRY(stack_cache_get(process, &cache));
	cache->python.binary = *python;
	cache->python.runtime = python->runtime - region->shift;
	cache->python.is_told = false;
	return NULL;
}

struct error *python_notice(struct pipeline *pipeline, const struct core *core,
			    const struct process_change *change)
{
	struct process *process = change->process;
	if (change->kind == PROCESS_EXECED || change->kind == PROCESS_EXITED)
		withdraw(core, change->kind == PROCESS_EXECED ? process->earlier : process);
	if (change->kind == PROCESS_MAPPED)
		TRY(notice_region(pipeline, process, change->region));
	if (change->kind == PROCESS_STARTED) {
		VECTOR_FOR_EACH(region, &process->space.regions)
			TRY(notice_region(pipeline, process, region));
	}
	python_tell_programs(core, process);
	return NULL;
}

struct merge {
	struct catalog *catalog;
	struct python_process *python;
	struct python_words list;
	size_t taken; /* of the words */
	bool has_python; /* among the frames so far */
	bool lacks_place;
	bool owes_guess; /* a frame with that mark was left out */
	size_t count;
	uint32_t frames[UNWIND_MAX_FRAMES + PYTHON_MAX_FRAMES]; /* innermost first */
};

static bool is_loop(const struct merge *merge, const struct frame *frame)
{
	return frame->module == merge->python->binary.module &&
	       python_loop_has(&merge->python->binary, frame->address);
}

/* Whether the frame of the interpreter's only passes a call on, or says nothing. */
static bool is_plumbing(const struct merge *merge, const struct frame *frame)
{
	static const char *const prefixes[] = { "Py",	"_Py",	   "pymain_",	  "pyrun_",
						"run_", "gen_",	   "slot_",	  "function_",
						"do_",	"method_", "context_run", "_TAIL_CALL_",
						NULL };

	if (frame->module != merge->python->binary.module)
		return false;
	const char *name = catalog_string(merge->catalog, frame->name);
	return !*name || starts_with_any(name, prefixes) || strstr(name, "vectorcall") ||
	       strstr(name, "call_function") || strstr(name, "cfunction_") ||
	       strstr(name, "type_call");
}

static struct error *put_frame(struct merge *merge, uint32_t id)
{
	/* A copy of a JIT's frame would miss its later name. */
	if (merge->owes_guess && !catalog_frame(merge->catalog, id)->sighting) {
		TRY(add_guessed_copy(merge->catalog, &id));
		merge->owes_guess = false;
	}
	merge->frames[merge->count++] = id;
	return NULL;
}

static struct error *take_run(struct merge *merge)
{
	for (bool has_ended = false; !has_ended && merge->taken < merge->list.count;) {
		uint64_t word = merge->list.words[merge->taken++];
		has_ended = word & PYTHON_ENDS_RUN;
		if (word == PYTHON_ENDS_RUN)
			break;
		const struct map_entry *known =
			map_find(&merge->python->frames, word | PYTHON_ENDS_RUN);
		if (!known && !merge->python->unknown_frame)
			TRY(python_place_unknown(merge->catalog, &merge->python->unknown_frame));
		TRY(put_frame(merge, known ? known->value : merge->python->unknown_frame));
		merge->lacks_place |= !known;
		merge->has_python = true;
	}
	return NULL;
}

static size_t count_loops(const struct merge *merge, uint32_t id)
{
	size_t count = 0;
	for (; id > STACK_CUT; id = catalog_stack(merge->catalog, id)->parent)
		count += is_loop(merge, catalog_frame(merge->catalog,
						      catalog_stack(merge->catalog, id)->frame));
	return count;
}

/*
 * Runs and frames of the loop are paired from the innermost, since either list may be cut, and a
 * greenlet's native stack goes on into its parent's. A wrong pairing could only misplace native
 * frames among the Python ones.
 */
static struct error *merge_frames(struct merge *merge, uint32_t native, bool *cut)
{
	size_t runs = 0;
	for (size_t index = 0; index < merge->list.count; index++)
		runs += merge->list.words[index] & PYTHON_ENDS_RUN;
	size_t loops = count_loops(merge, native);
	*cut = catalog_stack(merge->catalog, native)->cut;

	for (uint32_t id = native; id > STACK_CUT; id = catalog_stack(merge->catalog, id)->parent) {
		uint32_t frame_id = catalog_stack(merge->catalog, id)->frame;
		/* Taking a run may add frames, and so move this one. */
		struct frame frame = *catalog_frame(merge->catalog, frame_id);
		size_t before = merge->taken;
		merge->owes_guess |= frame.guessed;
		if (is_loop(merge, &frame)) {
			/*
			 * A sample may find the loop before it has linked its frame in, or after it
			 * has taken it out.
			 */
			if (id != native || loops != runs + 1 || merge->list.cut)
				TRY(take_run(merge));
			for (loops--; !loops && !*cut && merge->taken < merge->list.count;)
				TRY(take_run(merge));
			if (merge->list.cut && merge->taken == merge->list.count)
				break;
		}
		if (merge->taken == before && !(merge->has_python && is_plumbing(merge, &frame)))
			TRY(put_frame(merge, frame_id));
	}
	while (*cut && merge->taken < merge->list.count)
		TRY(take_run(merge));
	*cut |= merge->list.cut;
	return NULL;
}

struct error *python_add_frames(struct catalog *catalog, struct process *process,
				struct python_words list, uint32_t *stack)
{
	if (!list.count || !process->stacks ||
	    catalog_stack(catalog, *stack)->depth > UNWIND_MAX_FRAMES)
		return NULL;
	struct python_process *python = &process->stacks->python;
	uint64_t hash = hash_bytes(list.words, list.count * sizeof(*list.words)) +
			hash_integer((uint64_t)*stack << 1 | list.cut);
	const struct map_entry *known = map_find(&python->stacks, hash);
	if (known) {
		*stack = known->value;
		return NULL;
	}

	struct merge merge = { catalog, python, .list = list };
	bool cut;
	TRY(merge_frames(&merge, *stack, &cut));
	*stack = cut ? STACK_CUT : STACK_EMPTY;
	TRY(add_frames(catalog, merge.frames, merge.count, stack));
	if (python->stacks.count >= MAX_CACHED_STACKS)
		map_deinit(&python->stacks);
	return merge.lacks_place ? NULL : map_set(&python->stacks, hash, *stack);
}
