#include "recorder/sources/scan/frames.h"

#include "common/allocator_functions.h"
#include "recorder/sources/scan/machine.h"
#include "recorder/targets/ptrace/memory.h"

/* An allocator's calls nest less deeply than this. */
enum { ALLOCATOR_DEPTH = 24, AGENT_DEPTH = 4 };

struct frame_walk {
	const struct scan_modules *modules;
	unwind_read_word *read;
	void *stack;
	struct frame_registers registers;
	const struct scan_module *module; /* of the frame that it is at */
};

static struct frame_walk walk_begin(const struct scan_modules *modules,
				    const struct registers *registers, unwind_read_word *read,
				    void *stack)
{
	return (struct frame_walk){ modules, read, stack, frame_registers_of(registers),
				    scan_modules_find(modules, registers_ip(registers)) };
}

static bool walk_on(struct frame_walk *walk)
{
	const struct scan_module *module = walk->module;
	if (frame_registers_step(&walk->registers, module ? module->binary : NULL,
				 module ? module->bias : 0, walk->read, walk->stack) != UNWIND_MORE)
		return false;
	walk->module = scan_modules_find(walk->modules, walk->registers.unwound.ip);
	return true;
}

static bool is_in_agent(const struct frame_walk *walk)
{
	return walk->module && walk->module->role == ROLE_AGENT;
}

static bool has_cfi(const struct frame_walk *walk)
{
	const struct scan_module *module = walk->module;
	return module &&
	       eh_frame_find(binary_frames(module->binary),
			     walk->registers.unwound.ip - module->bias, &(struct fde){ 0 });
}

static bool is_in_musl(const struct frame_walk *walk)
{
	return !walk->modules->has_glibc && walk->module && walk->module->role == ROLE_ALLOCATOR &&
	       !has_cfi(walk);
}

static const char *function_name(const struct frame_walk *walk)
{
	const struct elf_symbol *symbol = NULL;
	if (walk->module)
		error_destroy(elf_file_function_at(walk->module->binary->elf,
						   walk->registers.unwound.ip - walk->module->bias,
						   &symbol));
	return symbol ? symbol->name : "";
}

static bool read_live_word(void *memory, __u64 address, __u64 *value)
{
	return memory_read(*(const int *)memory, address, value, sizeof(*value));
}

static bool read_copied_word(void *reader, __u64 address, __u64 *value)
{
	*value = address % sizeof(*value) ? 0 : snapshot_word(reader, address);
	return true;
}

/* memalign and others end in a jump to one of malloc's helpers, which lie right before it. */
static bool is_in_nameless_helper(const struct frame_walk *walk)
{
	enum { SIZE_OF_HELPERS = 24 << 10 };

	return walk->module && walk->module->role == ROLE_GLIBC &&
	       walk->module->malloc - walk->registers.unwound.ip < SIZE_OF_HELPERS &&
	       !function_name(walk)[0];
}

static enum allocator_use use_in_frame(const struct frame_walk *walk)
{
	if (is_in_nameless_helper(walk))
		return ALLOCATOR_IN_CALL;
	const struct allocator_function *function =
		allocator_function_find(function_name(walk)).function;
	if (!function || allocator_function_is_for_mappings(function))
		return ALLOCATOR_UNUSED;
	return allocator_call(function->signature, function->family) == BY_REALLOC
		       ? ALLOCATOR_IN_REALLOC
		       : ALLOCATOR_IN_CALL;
}

/*
 * The agent also starts threads and loads libraries, so its frames count only near the top, and
 * not those in which a leaving thread waits.
 */
enum allocator_use frames_find_allocator(const struct scan_modules *modules, int memory,
					 const struct registers *registers, bool is_leaving)
{
	struct frame_walk walk = walk_begin(modules, registers, read_live_word, &memory);
	enum allocator_use use = ALLOCATOR_UNUSED;
	while (is_leaving && is_in_agent(&walk)) {
		if (!walk_on(&walk))
			return use;
	}
	int depth = 0;
	do {
		if (!is_in_agent(&walk))
			use = MAX(use, use_in_frame(&walk));
		else if (depth < AGENT_DEPTH)
			use = MAX(use, ALLOCATOR_IN_AGENT);
	} while (++depth < ALLOCATOR_DEPTH && walk_on(&walk));
	return use;
}

static bool is_exit(const char *name)
{
	name += strspn(name, "_");
	return strcasecmp(name, "exit") == 0 || strcmp(name, "quick_exit") == 0;
}

/*
 * Below the caller lie the agent's frames, if it holds the thread, and those of exit and _exit with
 * one of libc's between them. A signal's frame stays, and has the registers.
 */
static struct frame_walk find_caller_of_exit(struct frame_walk walk)
{
	struct frame_walk caller = walk;
	for (int others = 0; others < 2;) {
		bool is_part_of_exit =
			(!others && is_in_agent(&walk)) || is_exit(function_name(&walk));
		if (!walk_on(&walk) || !walk.registers.are_exact)
			break;
		others = is_part_of_exit ? 0 : others + 1;
		if (is_part_of_exit)
			caller = walk;
	}
	return caller;
}

/*
 * musl has no CFI. A frame between exit and the agent is then known by its return address, and the
 * registers that it has saved are the words right below that, or above it.
 */
static struct error *skip_to_exit(struct frame_walk *walk, struct subject_thread *thread)
{
	enum { FARTHEST = 1024, WORD = sizeof(uint64_t) };

	struct frame_walk caller = *walk;
	for (uint64_t slot = thread->stack_in_use; slot < thread->stack_in_use + FARTHEST;
	     slot += WORD) {
		caller.registers.unwound.ip = unwind_code_address(snapshot_word(walk->stack, slot));
		if (scan_modules_find(walk->modules, caller.registers.unwound.ip) != walk->module ||
		    strcmp(function_name(&caller), "exit") != 0)
			continue;
		for (uint64_t saved = MAX(slot - KEPT_REGISTERS * WORD, thread->stack_in_use);
		     saved < slot; saved += WORD)
			TRY(VECTOR_PUSH(&thread->registers, snapshot_word(walk->stack, saved)));
		thread->stack_in_use = slot;
		break;
	}
	return NULL;
}

/* Code that is in no file cannot be looked at, and gets the benefit of the doubt. */
static bool has_made_call(const struct subject *subject, const struct frame_walk *walk)
{
	uint64_t end = walk->registers.unwound.ip + 1;
	const struct area *area = memory_map_find(&subject->snapshot.map, end);
	uint8_t code[LONGEST_CALL] = { 0 };
	if (!area || !area->is_executable)
		return false;
	if (walk->module)
		scan_module_read(walk->module, end - sizeof(code), code, sizeof(code));
	return !walk->module || code_ends_with_call(code);
}

/* Only the C library and a program's entry point start a thread. */
static bool is_start_of_thread(const struct frame_walk *walk)
{
	enum { LONGEST_ENTRY = 128 };

	const struct scan_module *module = walk->module;
	uint64_t address = walk->registers.unwound.ip - module->bias;
	return binary_rule(module->binary, address).kind == UNWIND_OUTERMOST &&
	       (module->role == ROLE_GLIBC || !walk->modules->has_glibc ||
		address - elf_file_header(module->binary->elf)->e_entry < LONGEST_ENTRY);
}

/*
 * A coroutine's first frame has a return address that no call has pushed. Code without CFI ends the
 * search, since what the walk finds beyond it is a guess.
 */
static bool may_be_in_coroutine(const struct subject *subject, struct frame_walk walk)
{
	for (int depth = 0; depth < UNWIND_MAX_FRAMES; depth++) {
		if (!has_cfi(&walk))
			return depth && !has_made_call(subject, &walk);
		struct frame_walk callee = walk;
		if (!walk_on(&walk))
			return !is_start_of_thread(&callee);
	}
	return false;
}

struct error *frames_describe(const struct subject *subject, const struct registers *registers,
			      struct subject_thread *thread)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	struct frame_walk walk =
		walk_begin(&subject->modules, registers, read_copied_word, &reader);
	thread->pointer = registers_thread_pointer(registers);
	thread->stack_in_use = registers_sp(registers) - UNWIND_RED_ZONE;
	if (thread->is_leaving)
		walk = find_caller_of_exit(walk);
	if (walk.registers.unwound.sp != registers_sp(registers)) {
		thread->stack_in_use = walk.registers.unwound.sp;
		thread->registers.count = 0;
		TRY(VECTOR_EXTEND(&thread->registers, KEPT_REGISTERS));
		frame_registers_list(&walk.registers, thread->registers.items);
		TRY(VECTOR_PUSH(&thread->registers, thread->stack_in_use));
		if (is_in_musl(&walk) && !is_exit(function_name(&walk)))
			TRY(skip_to_exit(&walk, thread));
	}
	thread->may_be_in_coroutine = may_be_in_coroutine(subject, walk);
	for (bool goes_on = true; goes_on && thread->frame_code.count < UNWIND_MAX_FRAMES;) {
		uint64_t code = walk.registers.unwound.ip;
		bool is_shown = !is_in_agent(&walk);
		goes_on = walk_on(&walk);
		if (!is_shown)
			continue;
		TRY(VECTOR_PUSH(&thread->frame_code, code));
		TRY(VECTOR_PUSH(&thread->frame_ends, goes_on ? walk.registers.unwound.sp : 0));
	}
	return NULL;
}
