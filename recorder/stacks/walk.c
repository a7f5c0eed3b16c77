#include "recorder/stacks/walk.h"

#include "common/python/frames.h"
#include "common/unwind/exact_step.h"
#include "recorder/stacks/naming.h"
#include "recorder/stacks/stack_cache.h"

struct stack_copy {
	struct wire_stack_copy header;
	const uint8_t *bytes;
};

struct walk {
	const struct core *core;
	const struct processes *processes;
	struct process *process;
	struct kernel_rules *rules; /* NULL if the record's epoch is over */
	uint64_t time;
	uint64_t addresses[UNWIND_MAX_FRAMES];
	size_t count;
	enum unwind_result result;
};

static bool read_copied_word(void *stack, __u64 address, __u64 *value)
{
	const struct stack_copy *copy = stack;
	const uint8_t *bytes = copy->bytes;
	for (size_t index = 0; index < WIRE_PIECES; index++) {
		const struct wire_piece *piece = &copy->header.pieces[index];
		uint64_t offset = address - piece->address;
		if (offset < piece->size && piece->size - offset >= sizeof(*value)) {
			memcpy(value, bytes + offset, sizeof(*value));
			return true;
		}
		bytes += piece->size;
	}
	return false;
}

/* False if the pieces are not all there. */
static bool take_copy(struct stack_copy *copy, const uint8_t *bytes, size_t size)
{
	*copy = (struct stack_copy){ 0 };
	if (size < sizeof(copy->header))
		return !size;
	memcpy(&copy->header, bytes, sizeof(copy->header));
	copy->bytes = bytes + sizeof(copy->header);
	size -= sizeof(copy->header);
	for (size_t index = 0; index < WIRE_PIECES; index++) {
		if (copy->header.pieces[index].size > size)
			return false;
		size -= copy->header.pieces[index].size;
	}
	return true;
}

static bool find_fde(void *context, uint64_t address, struct fde *fde, uint64_t *shift)
{
	const struct walk *walk = context;
	const struct region *region =
		address_space_find(&walk->process->space, address, walk->time);
	if (!region || !region->binary)
		return false;
	*shift = region->shift;
	return unwind_module_find_fde(binary_unwind_module(region->binary), address + *shift, fde);
}

static struct error *find_rule(struct walk *walk, uint64_t address, struct unwind_rule *rule)
{
	const struct address_space *space = &walk->process->space;
	const struct region *region = address_space_find(space, address, walk->time);
	/* The rule is for the record's time, and of no use if other code is there by now. */
	const struct region *latest = region && region_is_current(region)
					      ? region
					      : address_space_find(space, address, UINT64_MAX - 1);
	bool holds = latest == region || (latest && region && !latest->binary && !region->binary);
	bool is_of_use = walk->rules && holds && process_is_running(walk->process);
	if (region && region->binary) {
		TRY(kernel_rules_share(walk->core, region->binary, address + region->shift, rule));
		return is_of_use ? kernel_rules_locate(walk->rules, region) : NULL;
	}
	if (walk->rules && walk->time >= space->replaced_at &&
	    supplied_rules_find(&walk->rules->own, address, rule))
		return NULL;

	const struct seen_patch *patch = NULL;
	if (region)
		TRY(patch_frames_find(walk->processes, walk->process, region, address, &patch));
	if (!region)
		*rule = (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	else if (patch)
		*rule = patch_frames_rule(patch, space, address, walk->time);
	else
		*rule = rule_by_frame_pointer();
	return is_of_use ? supplied_rules_add(&walk->rules->own, address, *rule) : NULL;
}

static struct error *walk_on(struct walk *walk, struct unwind_registers registers,
			     struct stack_copy *copy)
{
	struct unwind_thread *thread = &copy->header.thread;
	struct exact_walk exact;
	exact_walk_begin(&exact, find_fde, walk, read_copied_word, copy);
	while (walk->result == UNWIND_MORE && walk->count < UNWIND_MAX_FRAMES) {
		struct unwind_rule rule;
		TRY(find_rule(walk, registers.ip, &rule));
		walk->addresses[walk->count++] = unwind_listed_address(registers.ip, rule);
		if (!copy->bytes && rule.kind != UNWIND_OUTERMOST)
			walk->result = UNWIND_CUT;
		else if (unwind_needs_exact_step(rule, &registers))
			walk->result = exact_step(&exact, &registers, thread);
		else
			walk->result = unwind_step_in_thread(rule, &registers, thread,
							     read_copied_word, copy);
	}
	return NULL;
}

/* The frame in replaced code is right, as its callee's rule found it. Its callers may not be. */
static void cut_after_stale_rule(struct walk *walk)
{
	for (size_t index = 0; index < walk->count; index++) {
		uint64_t address = walk->addresses[index] & ~UNWIND_GUESSED_FROM;
		if (kernel_rules_were_stale(walk->rules, address, walk->time)) {
			walk->count = index + 1;
			walk->result = UNWIND_CUT;
		}
	}
}

struct error *walk_finish(const struct core *core, struct processes *processes,
			  struct process *process, const struct wire_header *record, size_t size,
			  uint32_t *stack)
{
	const struct wire_stack_record *whole = (const void *)record;
	const struct wire_stack *begun = &whole->stack;
	if (size < sizeof(*whole) || begun->frame_count > UNWIND_MAX_FRAMES ||
	    begun->python_count > PYTHON_MAX_FRAMES ||
	    size - sizeof(*whole) < (begun->frame_count + begun->python_count) * sizeof(uint64_t) +
					    record->stack_bytes)
		return error_create("a BPF program sent a malformed stack");
	const uint64_t *frames = (const void *)(whole + 1);

	struct stack_cache *cache;
	TRY(stack_cache_get(process, &cache));
	struct walk walk;
	walk.core = core;
	walk.processes = processes;
	walk.process = process;
	walk.rules = kernel_rules_enter_epoch(&cache->rules, core, process->pid, begun->epoch)
			     ? &cache->rules
			     : NULL;
	walk.time = record->time;
	walk.count = begun->frame_count;
	walk.result = begun->result;
	memcpy(walk.addresses, frames, walk.count * sizeof(*frames));
	if (walk.rules && walk.rules->stale.count)
		cut_after_stale_rule(&walk);

	const uint8_t *copied = (const uint8_t *)(frames + begun->frame_count);
	struct stack_copy copy;
	if (!take_copy(&copy, copied, record->stack_bytes))
		return error_create("a BPF program sent a malformed copy of a stack");
	TRY(walk_on(&walk, begun->registers, &copy));
	struct address_list list = { walk.addresses, walk.count, walk.result != UNWIND_WHOLE };
	TRY(name_user_stack(processes, process, record->time, list, stack));

	python_tell_programs(core, process);
	uint64_t words[PYTHON_MAX_FRAMES];
	memcpy(words, copied + record->stack_bytes, begun->python_count * sizeof(*words));
	return python_add_frames(
		processes->catalog, process,
		(struct python_words){ words, begun->python_count, begun->python_cut }, stack);
}

struct error *walk_notice_region(const struct process *process, const struct region *region)
{
	if (process->stacks)
		patch_frames_forget(&process->stacks->patches, region);
	/* A JIT's memory is reported again and again, but replaces nothing and keeps its rule. */
	if (!process->stacks || (!region->binary && process->space.replaced_at != region->from))
		return NULL;
	return kernel_rules_withdraw(&process->stacks->rules, region->start, region->end,
				     region->from);
}
