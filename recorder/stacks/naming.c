#include "recorder/stacks/naming.h"

#include "common/allocator_functions.h"
#include "common/hash.h"
#include "common/starts_with.h"
#include "common/unwind/step.h"
#include "recorder/stacks/catalog_stacks.h"
#include "recorder/stacks/stack_cache.h"
#include "recorder/targets/hidden_functions.h"
#include "recorder/targets/regions.h"

/* A symbol without a size reaches to the next, unless a stripped function may lie in between. */
static struct error *find_unsized(struct binary *binary, uint64_t address,
				  const struct elf_symbol **symbol)
{
	TRY(elf_file_unsized_function_before(binary->elf, address, symbol));
	const struct eh_frame *frames = binary_frames(binary);
	bool knows_end = elf_file_section(binary->elf, ".symtab", &(GElf_Shdr){ 0 }) ||
			 eh_frame_find(frames, address, &(struct fde){ 0 });
	if (*symbol && (!knows_end || eh_frame_divides(frames, (*symbol)->address, address)))
		*symbol = NULL;
	return NULL;
}

/* A symbol counts only if its extent holds the address; a stripped function has just a start. */
static struct error *name_in_binary(struct catalog *catalog, struct binary *binary,
				    struct frame *frame)
{
	/*
	 * A signal handler returns to a trampoline's first byte, so the address may lie before the
	 * trampoline's symbol.
	 */
	if (binary_rule(binary, frame->address).kind == UNWIND_SIGNAL)
		return catalog_add_string(catalog, "[signal]", &frame->name);
	const struct elf_symbol *symbol;
	TRY(elf_file_function_at(binary->elf, frame->address, &symbol));
	if (!symbol && !binary_in_plt(binary, frame->address))
		TRY(find_unsized(binary, frame->address, &symbol));
	if (symbol) {
		frame->offset = frame->address - symbol->address;
		/* A symbol table may spell a version after the name. */
		return string_table_add_passing(&catalog->strings, symbol->name,
						MIN(strcspn(symbol->name, "@"), STRING_MAX_LENGTH),
						&frame->name);
	}
	uint64_t start;
	uint64_t size;
	if (binary_function_extent(binary, frame->address, &start, &size)) {
		frame->offset = frame->address - start;
		const char *name;
		TRY(hidden_function_name(binary, start, &name));
		if (name)
			return catalog_add_string(catalog, name, &frame->name);
	}
	return binary_in_plt(binary, frame->address)
		       ? catalog_add_string(catalog, "[plt]", &frame->name)
		       : NULL;
}

/* Sets *id to 0 if no code was there. A JIT's frames are not `lasting`: it reuses its memory. */
static struct error *name_frame(struct processes *processes, struct process *process, uint64_t time,
				uint64_t address, uint32_t *id, bool *lasting)
{
	struct catalog *catalog = processes->catalog;
	struct region *region = address_space_find(&process->space, address, time);
	*id = 0;
	*lasting = region && region_is_current(region);
	if (!region)
		return NULL;
	if (!region->in_catalog)
		TRY(region_record(processes->pipeline, process->image, region));

	struct frame frame = { .address = address + region->shift, .module = region->module };
	if (region->binary) {
		TRY(name_in_binary(catalog, region->binary, &frame));
	} else if (catalog_module(catalog, region->module)->kind == MODULE_ANONYMOUS) {
		const struct seen_patch *patch;
		TRY(patch_frames_find(processes, process, region, address, &patch));
		if (patch)
			return patch_frames_add(catalog, address, id);
		*lasting = false;
		return jit_frames_add(catalog, process, time, frame, id);
	}
	return catalog_add(catalog, TABLE_FRAMES, &frame, id);
}

static struct error *find_frame(struct processes *processes, struct process *process, uint64_t time,
				uint64_t address, uint32_t *id, bool *lasting)
{
	struct stack_cache *cache = process->stacks;
	address &= ~UNWIND_GUESSED_FROM;
	bool cached = time >= cache->valid_from;
	const struct map_entry *known = cached ? map_find(&cache->frames, address) : NULL;
	if (known) {
		*id = known->value;
		*lasting = true;
		return NULL;
	}
	TRY(name_frame(processes, process, time, address, id, lasting));
	return cached && *lasting ? map_set(&cache->frames, address, *id) : NULL;
}

/* Adds the frame for an address to the stack of its callers. */
static struct error *add_callee(struct catalog *catalog, uint32_t callers, uint64_t address,
				uint32_t frame, uint32_t *stack)
{
	if (address & UNWIND_GUESSED_FROM && callers > STACK_CUT) {
		struct stack caller = *catalog_stack(catalog, callers);
		TRY(add_guessed_copy(catalog, &caller.frame));
		TRY(catalog_add_stack(catalog, caller.parent, caller.frame, &callers));
	}
	return catalog_add_stack(catalog, callers, frame, stack);
}

struct error *extend_user_stack(struct processes *processes, struct process *process, uint64_t time,
				uint32_t callers, uint64_t address, uint32_t *stack)
{
	struct stack_cache *cache;
	TRY(stack_cache_get(process, &cache));
	uint32_t frame;
	bool lasting;
	TRY(find_frame(processes, process, time, address, &frame, &lasting));
	*stack = STACK_CUT;
	return frame ? add_callee(processes->catalog, callers, address, frame, stack) : NULL;
}

struct error *name_user_stack(struct processes *processes, struct process *process, uint64_t time,
			      struct address_list list, uint32_t *stack)
{
	struct stack_cache *cache;
	TRY(stack_cache_get(process, &cache));
	bool cached = time >= cache->valid_from;
	uint64_t hash = hash_bytes(list.addresses, list.count * sizeof(uint64_t)) + list.cut;
	const struct map_entry *known = cached ? map_find(&cache->stacks, hash) : NULL;
	if (known) {
		*stack = known->value;
		return NULL;
	}

	uint32_t frames[UNWIND_MAX_FRAMES];
	bool all_lasting = cached;
	size_t count = 0;
	for (; count < MIN(list.count, UNWIND_MAX_FRAMES); count++) {
		bool lasting;
		TRY(find_frame(processes, process, time, list.addresses[count], &frames[count],
			       &lasting));
		all_lasting &= lasting;
		if (!frames[count])
			break;
	}

	*stack = list.cut || count < list.count ? STACK_CUT : STACK_EMPTY;
	while (count--)
		TRY(add_callee(processes->catalog, *stack, list.addresses[count], frames[count],
			       stack));
	return all_lasting ? map_set(&cache->stacks, hash, *stack) : NULL;
}

bool stack_is_in_new(const struct catalog *catalog, uint32_t stack)
{
	static const char *const prefixes[] = { OPERATOR_NEW_PREFIXES, NULL };

	const struct frame *frame = catalog_frame(catalog, catalog_stack(catalog, stack)->frame);
	return starts_with_any(catalog_string(catalog, frame->name), prefixes);
}
