/* Makes and undoes the patches of a stopped process. */
#include <sys/mman.h>

#include "recorder/sources/heap_inject/gate.h"
#include "recorder/sources/heap_inject/operation.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/ptrace/memory.h"

enum { PATCHES_IN_AREA = (PATCH_AREA_SIZE - SPARE_CODE_SIZE) / sizeof(struct injected_patch) };

/* All that the registry lists, whether or not a jump leads there now. */
struct stock {
	struct injected_patch *areas[MAX_PATCH_AREAS];
};

static void stock_deinit(struct stock *stock)
{
	for (size_t area = 0; area < MAX_PATCH_AREAS; area++)
		free(stock->areas[area]);
}

static struct error *read_area(const struct operation *operation, struct stock *stock, size_t area)
{
	const struct patch_area_use *use = &operation->registry.areas[area];
	TRY_MEMORY(stock->areas[area] =
			   aligned_alloc(alignof(struct injected_patch), PATCH_AREA_SIZE));
	return use->count <= PATCHES_IN_AREA &&
			       memory_read(operation->memory, use->start, stock->areas[area],
					   use->count * sizeof(struct injected_patch))
		       ? NULL
		       : error_create("the patches of an earlier recording cannot be read");
}

static struct error *stock_read(struct stock *stock, const struct operation *operation)
{
	for (size_t area = 0; area < MAX_PATCH_AREAS && operation->registry.areas[area].start;
	     area++)
		TRY(read_area(operation, stock, area));
	return NULL;
}

// NOLINTBEGIN(bugprone-macro-parentheses): it names a variable
#define FOR_EACH_PATCH(item, stock, registry)                                                      \
	for (size_t area = 0; area < MAX_PATCH_AREAS && (stock)->areas[area]; area++)              \
		for (struct injected_patch *item = (stock)->areas[area];                           \
		     item < (stock)->areas[area] + (registry)->areas[area].count; item++)
// NOLINTEND(bugprone-macro-parentheses)

static bool is_as_in_file(const struct operation *operation, const struct mapped_module *module,
			  const struct planned_patch *planned)
{
	uint8_t code[sizeof(planned->code)];
	size_t size = planned->displaced.offset + MAX(planned->displaced.size, JUMP_SIZE);
	return memory_read(operation->memory, module->bias + planned->address, code, size) &&
	       memcmp(code, planned->code, size) == 0;
}

bool operation_lacks_patches(const struct operation *operation, const struct mapped_module *module)
{
	return module->plan->patches.count &&
	       is_as_in_file(operation, module, module->plan->patches.items);
}

struct error *operation_check_code(const struct operation *operation,
				   const struct mapped_module *module)
{
	VECTOR_FOR_EACH(planned, &module->plan->patches) {
		if (!is_as_in_file(operation, module, planned))
			return error_create(
				"something has changed the code of %s, such as a breakpoint, "
				"a uprobe or another recorder",
				module->binary->path);
	}
	return NULL;
}

/* False if the patch would be out of reach at that address. */
static bool compose(const struct agent_layout *layout, const struct mapped_module *module,
		    const struct planned_patch *planned, uint64_t address,
		    struct injected_patch *patch)
{
	uint64_t entry = module->bias + planned->address;
	uint64_t moved = address + offsetof(struct injected_patch, moved.bytes);
	memset(patch, 0, sizeof(*patch));
	patch->site = (struct site){ layout->handle, entry, moved,
				     (const void *)(address +
						    offsetof(struct injected_patch, function)) };
	if (planned->function) {
		patch->function.signature = planned->function->signature;
		patch->function.family = planned->function->family;
		patch->function.takes_heap = planned->function->takes_heap;
		patch->function.is_slow_path = planned->function->is_slow_path;
	}
	patch->self = address;
	patch->thunk = (uintptr_t)layout->thunk;
	patch->shortcut = planned->hook == HOOK_GLIBC_MALLOC ? (uintptr_t)layout->glibc_malloc
			  : planned->hook == HOOK_GLIBC_FREE ? (uintptr_t)layout->glibc_free
							     : 0;
	patch->filter = (uintptr_t)layout->filter;
	patch->place = entry + planned->displaced.offset;
	memcpy(patch->replaced, planned->code + planned->displaced.offset, JUMP_SIZE);
	patch->hook = planned->hook;
	patch->rank = planned->rank;
	struct code_bytes code = { planned->code, sizeof(planned->code), entry };
	return relocator_move(code, planned->displaced, moved, &patch->moved) &&
	       relocator_make_jump(patch->place, gate_make(patch, address, layout), patch->jump);
}

/*
 * The kernel takes the address as a hint only, so nothing is ever replaced. Where that is taken,
 * its own choice is as a rule near the libraries, unless many threads' stacks lie in between.
 */
static struct error *map_area(struct operation *operation, const struct mapped_module *module,
			      uint64_t *start)
{
	const uint64_t reach = JUMP_REACH - JUMP_REACH / 4;
	uint64_t near = module->code.start;
	uint64_t hint = ((module->bias + module->plan->segments) & -page_size()) - PATCH_AREA_SIZE;
	TRY(operation_borrow(operation));
	for (int attempt = 0; attempt < 2 && hint; attempt++) {
		int64_t place = REMOTE_CALL(&operation->borrowing, mmap, hint, PATCH_AREA_SIZE,
					    PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);
		if (place < 0)
			return operation_explain(place, "map room for patches");
		if (MAX((uint64_t)place, near) - MIN((uint64_t)place, near) < reach) {
			*start = place;
			return NULL;
		}
		REMOTE_CALL(&operation->borrowing, munmap, place, PATCH_AREA_SIZE);
		hint = procfs_find_gap(operation->freeze.threads.items->tid, near, PATCH_AREA_SIZE,
				       reach);
	}
	return error_create("there is no room for patches near %s", module->binary->path);
}

/* A patch of an earlier recording is used again. None is overwritten: a thread may be in it. */
static struct error *provide(struct operation *operation, struct stock *stock,
			     const struct mapped_module *module,
			     const struct planned_patch *planned,
			     const struct injected_patch **provided)
{
	const struct agent_layout *layout = &operation->agent.layout;
	struct injected_patch made;
	FOR_EACH_PATCH(old, stock, &operation->registry)
	{
		*provided = old;
		if (old->site.entry == module->bias + planned->address &&
		    compose(layout, module, planned, old->self, &made) &&
		    memcmp((const char *)old, (const char *)&made, sizeof(made)) == 0)
			return NULL;
	}
	for (size_t area = 0; area < MAX_PATCH_AREAS; area++) {
		struct patch_area_use *use = &operation->registry.areas[area];
		bool is_new = !use->start;
		if (is_new) {
			TRY(map_area(operation, module, &use->start));
			TRY(read_area(operation, stock, area));
		}
		uint64_t address = use->start + use->count * sizeof(made);
		if (use->count < PATCHES_IN_AREA &&
		    compose(layout, module, planned, address, &made)) {
			*provided = memcpy(&stock->areas[area][use->count++], &made, sizeof(made));
			return memory_write(operation->memory, address, &made, sizeof(made))
				       ? NULL
				       : error_create(
						 "the system does not allow writing to its code");
		}
		if (is_new)
			break;
	}
	return error_create("there is no room for patches near %s", module->binary->path);
}

typedef VECTOR(struct code_move) code_moves;

/* A thread that is between two of the displaced instructions goes on in their copy. */
static struct error *add_moves(code_moves *moves, const struct injected_patch *patch)
{
	for (size_t offset = 1; offset < JUMP_SIZE; offset++) {
		if (patch->moved.offsets[offset])
			TRY(VECTOR_PUSH(
				moves, (struct code_move){ patch->place + offset,
							   patch->site.original +
								   patch->moved.offsets[offset] }));
	}
	return NULL;
}

struct error *operation_patch(struct operation *operation)
{
	struct stock stock CLEANUP(stock_deinit) = { 0 };
	VECTOR(const struct injected_patch *) patches CLEANUP(vector_deinit) = { 0 };
	code_moves moves CLEANUP(vector_deinit) = { 0 };
	TRY(stock_read(&stock, operation));
	VECTOR_FOR_EACH(module, &operation->inventory.modules) {
		if (!operation_lacks_patches(operation, module))
			continue;
		TRY(operation_check_code(operation, module));
		VECTOR_FOR_EACH(planned, &module->plan->patches) {
			const struct injected_patch *patch;
			TRY(provide(operation, &stock, module, planned, &patch));
			TRY(VECTOR_PUSH(&patches, patch));
			TRY(add_moves(&moves, patch));
		}
	}
	TRY(operation_save_registry(operation));
	/* The stub would take its thread back to the old place. */
	if (!borrowing_end(&operation->borrowing))
		return operation_explain(-ETIMEDOUT, "");
	TRY(freeze_move_threads(&operation->freeze, operation->memory, moves.items, moves.count,
				operation->main_stack_top));
	for (enum hook hook = 0; hook < HOOK_COUNT; hook++) {
		VECTOR_FOR_EACH(patch, &patches) {
			if ((*patch)->hook == hook &&
			    !memory_write(operation->memory, (*patch)->place, (*patch)->jump,
					  JUMP_SIZE))
				return error_create(
					"the system does not allow writing to its code");
		}
	}
	return NULL;
}

/* The module may have gone. A uprobe or a debugger may own the jump's start, and will restore it.
 */
static bool restore(int memory, const struct injected_patch *patch)
{
	uint8_t code[JUMP_SIZE];
	if (!memory_read(memory, patch->place, code, sizeof(code)))
		return true;
	size_t kept = code_breakpoint_size(code);
	return memcmp(code + kept, patch->jump + kept, JUMP_SIZE - kept) != 0 ||
	       memory_write(memory, patch->place + kept, patch->replaced + kept, JUMP_SIZE - kept);
}

struct error *operation_unpatch(struct operation *operation, bool unwinders_too)
{
	struct stock stock CLEANUP(stock_deinit) = { 0 };
	TRY(stock_read(&stock, operation));
	bool is_done = true;
	FOR_EACH_PATCH(patch, &stock, &operation->registry)
	{
		if (unwinders_too || !hook_is_for_unwinders(patch->hook))
			is_done &= restore(operation->memory, patch);
	}
	return is_done ? NULL : error_create("the system does not allow writing to its code");
}
