#include "recorder/stacks/kernel_stacks.h"

#include <bpf/bpf.h>
#include <string.h>

#include "recorder/kernel/machine.h"
#include "recorder/kernel/perf_event.h"
#include "recorder/stacks/catalog_stacks.h"

/* A stack that was sent so many before the latest has lost its event. */
enum { MOST_AWAITED = 1 << 16 };

struct error *kernel_stacks_init(struct kernel_stacks *stacks, struct pipeline *pipeline,
				 enum source source, struct kernel_names *names,
				 struct bpf_map *map)
{
	*stacks = (struct kernel_stacks){
		.catalog = &pipeline->catalog,
		.names = names,
		.map = map,
		.max_frames = MIN(perf_event_limit("max_stack"), KERNEL_STACK_MAX_FRAMES),
	};
	if (!stacks->max_frames ||
	    (map && bpf_map__set_value_size(map, stacks->max_frames * 8) != 0))
		return error_create("cannot take kernel stacks: raise kernel.perf_event_max_stack");
	if (kernel_symbols_have_addresses())
		return NULL;
	return pipeline_warn(pipeline, source, EVERY_PROCESS,
			     "kernel functions have no names, since /proc/kallsyms hides their "
			     "addresses: set kernel.kptr_restrict to 1, and run as root or with "
			     "CAP_SYSLOG");
}

void kernel_stacks_deinit(struct kernel_stacks *stacks)
{
	map_deinit(&stacks->known);
}

void kernel_stacks_mark_rows(const struct kernel_stacks *stacks, struct catalog_marks *marks)
{
	catalog_mark_values(marks, TABLE_STACKS, &stacks->known);
}

static const char *frame_name(const struct catalog *catalog, uint32_t frame)
{
	return catalog_string(catalog, catalog_frame(catalog, frame)->name);
}

uint32_t kernel_stack_without_switch(const struct catalog *catalog, uint32_t stack)
{
	if (stack <= STACK_CUT)
		return stack;
	const char *name = frame_name(catalog, catalog_stack(catalog, stack)->frame);
	return strcmp(name, "__switch_to") == 0 ? catalog_stack(catalog, stack)->parent : stack;
}

bool kernel_stack_is_in_interrupt(const struct catalog *catalog, uint32_t stack)
{
	for (; stack > STACK_CUT; stack = catalog_stack(catalog, stack)->parent) {
		const char *name = frame_name(catalog, catalog_stack(catalog, stack)->frame);
		if (kernel_function_is_entry_stub(name) || strstr(name, "do_softirq"))
			return true;
	}
	return false;
}

/* The addresses end with a 0, or at the limit of their depth. */
static struct error *name_stack(struct kernel_stacks *stacks, const __u64 *addresses, uint64_t time,
				uint32_t *stack, bool *lasting)
{
	uint32_t frames[KERNEL_STACK_MAX_FRAMES];
	size_t count = 0;
	size_t index = 0;
	bool exact = stacks->starts_exactly;
	for (; index < stacks->max_frames && addresses[index]; index++) {
		/* A precise event's stack is perf's call chain, which has context markers. */
		if (addresses[index] >= PERF_CONTEXT_MAX)
			continue;
		TRY(kernel_names_find(stacks->names, stacks->catalog, addresses[index] - !exact,
				      time, &frames[count], lasting));
		const char *name = frame_name(stacks->catalog, frames[count]);
		exact = kernel_function_is_entry_stub(name);
		/* Frames without names all look alike, and one says as much as many. */
		count += name[0] || !count || frames[count] != frames[count - 1];
	}
	*stack = !count || index == stacks->max_frames ? STACK_CUT : STACK_EMPTY;
	return add_frames(stacks->catalog, frames, count, stack);
}

struct error *kernel_stacks_name(struct kernel_stacks *stacks, const __u64 *addresses, size_t count,
				 uint64_t time, uint32_t *top)
{
	__u64 ended[KERNEL_STACK_MAX_FRAMES + 1];
	count = MIN(count, KERNEL_STACK_MAX_FRAMES);
	memcpy(ended, addresses, count * sizeof(*addresses));
	ended[count] = 0;
	return name_stack(stacks, ended, time, top, &(bool){ true });
}

struct error *kernel_stacks_take_record(struct kernel_stacks *stacks,
					const struct wire_header *record, size_t size)
{
	/* A perf buffer pads a record with bytes that it does not clear. */
	struct kernel_stack_record sent = { 0 };
	memcpy(&sent, record, MIN(size / 8 * 8, sizeof(sent)));
	uint32_t stack;
	bool lasting = true;
	TRY(name_stack(stacks, sent.addresses, sent.header.time, &stack, &lasting));
	map_remove(&stacks->known, KERNEL_STACK_SENT | (uint32_t)(sent.number - MOST_AWAITED));
	return map_set(&stacks->known, sent.number, stack);
}

static struct error *find_stack(struct kernel_stacks *stacks, uint32_t number, uint64_t time,
				uint32_t *stack)
{
	const struct map_entry *known = map_find(&stacks->known, number);
	*stack = known ? known->value : STACK_CUT;
	if (number >= KERNEL_STACK_SENT)
		map_remove(&stacks->known, number);
	__u64 addresses[KERNEL_STACK_MAX_FRAMES] = { 0 };
	if (known || number >= KERNEL_STACK_IDS ||
	    bpf_map_lookup_elem(bpf_map__fd(stacks->map), &number, addresses) != 0)
		return NULL;
	bool lasting = true;
	TRY(name_stack(stacks, addresses, time, stack, &lasting));
	return lasting ? map_set(&stacks->known, number, *stack) : NULL;
}

struct error *kernel_stacks_add(struct kernel_stacks *stacks, uint32_t number, uint64_t time,
				uint32_t *stack)
{
	if (number == KERNEL_STACK_NONE)
		return NULL;
	/* After the symbols are read again, other code may lie at a known stack's addresses. */
	uint64_t read_at = stacks->names->read_at;
	for (uint32_t id = 0; stacks->named_at != read_at && id < KERNEL_STACK_IDS; id++)
		map_remove(&stacks->known, id);
	stacks->named_at = read_at;

	uint32_t top;
	TRY(find_stack(stacks, number, time, &top));
	return kernel_stack_put_on(stacks->catalog, top, stack);
}

struct error *kernel_stack_put_on(struct catalog *catalog, uint32_t top, uint32_t *stack)
{
	if (*stack == STACK_EMPTY || top == STACK_CUT || catalog_stack(catalog, top)->cut) {
		*stack = top;
		return NULL;
	}
	uint32_t frames[KERNEL_STACK_MAX_FRAMES];
	size_t count = 0;
	for (; top > STACK_CUT; top = catalog_stack(catalog, top)->parent)
		frames[count++] = catalog_stack(catalog, top)->frame;
	return add_frames(catalog, frames, count, stack);
}
