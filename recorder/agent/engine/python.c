#include "recorder/agent/engine/python.h"

#include "common/units.h"
#include "recorder/agent/engine/python_objects.h"
#include "recorder/agent/engine/room.h"
#include "recorder/agent/engine/writer.h"

/* A process has more than one only if it loads and unloads them. */
enum { MAX_INTERPRETERS = 16 };

/* No interpreter is smaller, so most modules need no search. */
#define SMALLEST_INTERPRETER (512 * KIB)

static struct interpreter interpreters[MAX_INTERPRETERS];
uint32_t interpreter_count;

static const void *find_symbol(void *symbols, const char *name, UNUSED __u64 size)
{
	return symbol_find(symbols, name, NULL);
}

static bool describe_interpreter(const struct code_module *module, struct interpreter *found)
{
	memset(found, 0, sizeof(*found));
	for (size_t index = 0; index < module->segment_count; index++) {
		if (module->segments[index].p_type == PT_DYNAMIC)
			found->symbols.l_ld =
				(void *)(module->bias + module->segments[index].p_vaddr);
	}
	found->symbols.l_addr = module->bias;
	found->start = module->start;
	found->end = module->end;
	found->own_thread_state =
		symbol_find(&found->symbols, "PyGILState_GetThisThreadState", NULL);
	uint32_t version;
	const char *runtime;
	if (!found->own_thread_state ||
	    !(runtime = symbol_find(&found->symbols, "_PyRuntime", NULL)) ||
	    !python_identify(find_symbol, &found->symbols, &version, &found->layout))
		return false;
	found->finalizing = (const void *)(runtime + found->layout.runtime_finalizing);
	return true;
}

void python_notice_module(const struct code_module *module, uint64_t version)
{
	if (module->end - module->start < SMALLEST_INTERPRETER)
		return;
	uint32_t count = LOAD(interpreter_count);
	for (uint32_t index = 0; index < count; index++) {
		if (LOAD(interpreters[index].version) == version &&
		    interpreters[index].start == module->start)
			return;
	}
	struct interpreter found;
	if (!describe_interpreter(module, &found))
		return;
	for (uint32_t index = 0; index < MAX_INTERPRETERS; index++) {
		struct interpreter *known = &interpreters[index];
		bool is_new = REPLACE(interpreter_count, index, index + 1);
		if (is_new)
			*known = found;
		uint64_t before = LOAD(known->version);
		size_t size = offsetof(struct interpreter, refuses_hooks) -
			      offsetof(struct interpreter, start);
		if (!is_new && (!before || memcmp(&known->start, &found.start, size) != 0))
			continue;
		/* A thread that is behind must not take back what another has seen since. */
		if (is_new || version == code_version())
			REPLACE(known->version, before, version);
		return;
	}
}

/* The number of the interpreter that the path has a frame of, or 0. */
static uint8_t find_on_path(const struct walk *walk, uint32_t depth)
{
	for (uint32_t number = LOAD(interpreter_count); number; number--) {
		const struct interpreter *python = &interpreters[number - 1];
		for (uint32_t index = LOAD(python->version) == walk->version ? depth : 0;
		     index--;) {
			if (interpreter_has(python, walk->path[index].ip))
				return number;
		}
	}
	return 0;
}

void python_notice_stack(struct writer *writer, uint32_t slot, uint32_t depth)
{
	uint8_t number = find_on_path(&writer->walk, depth);
	if (number && !writer->python)
		writer->python = room_take(sizeof(*writer->python));
	if (!writer->python)
		return;
	writer->python->has_sent_native = true;
	writer->python->interpreters[slot] = number;
}

static bool copy(UNUSED void *memory, void *to, __u64 address, __u32 size)
{
	return memcpy(to, (const void *)address, size);
}

/* The thread that finalizes Python frees the others' states, though not their frames. */
static bool is_abandoned(const struct interpreter *python, const void *state)
{
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	const void *finalizer = LOAD(*python->finalizing);
	return finalizer && finalizer != state;
}

static uint64_t first_frame(const struct interpreter *python, const uint8_t *state)
{
	uint64_t held = PYTHON_FIELD(uint64_t, state, python->layout.thread_frame);
	uint64_t owner = PYTHON_FIELD(uint64_t, state, python->layout.thread_id);
	return python_is_thread(owner, read_thread_pointer()) && !is_abandoned(python, state)
		       ? python_first_frame(&python->layout, held, python_view_directly, NULL)
		       : 0;
}

static bool send_place(struct writer *writer, const struct python_layout *layout,
		       const struct python_walk *walk)
{
	struct python_workspace *workspace = writer->python;
	uint64_t mark = (walk->word | PYTHON_ENDS_RUN) ^ writer->walk.seed;
	uint64_t *described = &workspace->described[(mark >> 32) % PYTHON_DESCRIBED_SLOTS];
	if (walk->word == PYTHON_ENDS_RUN || *described == mark)
		return true;

	workspace->place.line =
		python_find_line(python_begin_line_search(walk), layout->minor,
				 (const uint8_t *)walk->lines + PYTHON_BYTES_DATA,
				 PYTHON_FIELD(__u64, walk->lines, PYTHON_OBJECT_LENGTH));
	size_t size = python_describe(layout, walk, &workspace->place, copy, NULL);
	if (!writer_put_bytes(writer, RECORD_PYTHON_PLACE, 0, (const char *)&workspace->place,
			      size))
		return false;
	*described = mark;
	return true;
}

static NEVER_INLINE bool send_frames(struct writer *writer, const struct interpreter *python,
				     uint64_t frame, union python_stack_detail detail)
{
	struct python_walk walk = { .next_frame = frame };
	size_t count = 0;
	for (int steps = 0; walk.next_frame && steps < PYTHON_MAX_FRAMES; steps++) {
		if (!python_step(&python->layout, &walk, python_view_directly, NULL))
			break;
		if (walk.word && !send_place(writer, &python->layout, &walk))
			return false;
		if (walk.word)
			writer->python->words[count++] = walk.word;
		/* The wait for room may have been long. */
		if (is_abandoned(python, python->own_thread_state()))
			break;
	}
	detail.cut = walk.next_frame != 0;
	return writer_put_bytes(writer, RECORD_PYTHON_STACK, detail.bits,
				(const char *)writer->python->words, count * sizeof(uint64_t));
}

/* The recorder prices the walks by this count. It is shared, and so is added to in batches. */
static void count_frames(struct python_workspace *workspace, const struct python_layout *layout)
{
	enum { BATCH = 1 << 14 };

	/* Before 3.11, each comes with about three native ones. */
	workspace->uncounted_frames += workspace->path.depth * (layout->minor < 11 ? 4 : 1);
	if (UNLIKELY(workspace->uncounted_frames >= BATCH)) {
		ADD(session.memory->python_frames, workspace->uncounted_frames);
		workspace->uncounted_frames = 0;
	}
}

int python_extend_stack(struct writer *writer, int slot)
{
	struct python_workspace *workspace = writer->python;
	bool is_new = workspace->has_sent_native;
	workspace->has_sent_native = false;
	if (slot < 0 || !workspace->interpreters[slot])
		return slot;
	struct interpreter *python = &interpreters[workspace->interpreters[slot] - 1];
	const uint8_t *state = python->own_thread_state();
	if (!state || is_abandoned(python, state))
		return slot;
	uint64_t frame = first_frame(python, state);
	/* A restarted interpreter, which has no frame yet, may have dropped the hooks. */
	if (UNLIKELY(session.settings.python_objects) &&
	    (!frame || session.settings.sample_interval || !LOAD(session.memory->python_hooked_at)))
		python_objects_watch(python);
	/* Between two sampled events, other code may have come to lie at the same addresses. */
	if (!frame || session.settings.sample_interval)
		workspace->path.depth = 0;
	if (!frame)
		return slot;

	uint64_t *slots = writer->walk.slots;
	uint64_t hash = python_mix(slots[slot],
				   python_path_follow(&workspace->path, &python->layout, frame));
	count_frames(workspace, &python->layout);
	union python_stack_detail detail = { .bits = 0 };
	detail.slot = walk_slot_of(&writer->walk, hash);
	detail.native_slot = slot;
	if ((is_new || slots[detail.slot] != hash) && !send_frames(writer, python, frame, detail))
		return -1;
	slots[detail.slot] = hash;
	return detail.slot;
}
