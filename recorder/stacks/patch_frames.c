#include "recorder/stacks/patch_frames.h"

#include "recorder/agent/injection/patch.h"
#include "recorder/agent/patches/patcher.h"
#include "recorder/stacks/stack_cache.h"
#include "recorder/system/remote_read.h"

enum { LARGEST_PATCH = sizeof(struct injected_patch) };
static_assert(sizeof(struct patch) <= LARGEST_PATCH, "a window has room for either kind");

/* The memory around an address, which holds all of a patch that is there. */
struct window {
	uint64_t start;
	size_t size;
	uint8_t bytes[2 * LARGEST_PATCH];
};

void patch_frames_deinit(struct patch_frames *frames)
{
	vector_deinit(&frames->patches);
	map_deinit(&frames->other_pages);
}

void patch_frames_forget(struct patch_frames *frames, const struct region *region)
{
	for (size_t index = frames->patches.count; index--;) {
		uint64_t start = frames->patches.items[index].start;
		if (region->start <= start && start < region->end)
			VECTOR_SWAP_REMOVE(&frames->patches, index);
	}
}

static bool read_window(const struct process *process, struct window *window)
{
	return process && process_is_running(process) &&
	       remote_read(process_any_thread(process), window->start, window->bytes,
			   window->size) == (ssize_t)window->size;
}

static bool take(const struct window *window, uint64_t start, void *patch, size_t size)
{
	if (start + size > window->start + window->size)
		return false;
	memcpy(patch, window->bytes + (start - window->start), size);
	return true;
}

static bool take_injected(const struct window *window, uint64_t start, struct seen_patch *seen)
{
	struct injected_patch patch;
	uint64_t moved = start + offsetof(struct injected_patch, moved.bytes);
	if (!take(window, start, &patch, sizeof(patch)) || patch.self != start ||
	    patch.site.original != moved)
		return false;
	*seen = (struct seen_patch){ start, start + sizeof(patch), patch.stub + LANDING_MARK_SIZE,
				     moved, patch.place,	   patch.moved };
	return true;
}

static bool take_preloaded(const struct window *window, uint64_t start, struct seen_patch *seen)
{
	struct patch patch;
	if (!take(window, start, &patch, sizeof(patch)) ||
	    !thunk_is_stub(patch.stub, start + offsetof(struct patch, site), patch.moved.undoing))
		return false;
	*seen = (struct seen_patch){ start,
				     start + sizeof(patch),
				     start + offsetof(struct patch, stub),
				     start + offsetof(struct patch, moved.bytes),
				     patch.site.entry + patch.displaced.offset,
				     patch.moved };
	return true;
}

static bool read_patch(const struct processes *processes, const struct process *process,
		       const struct region *region, uint64_t address, struct seen_patch *seen)
{
	struct window window;
	window.start = address - MIN(address - region->start, LARGEST_PATCH);
	window.size = MIN(region->end - window.start, sizeof(window.bytes));
	/* A child that has ended had the patches of its parent. */
	const struct image *image = catalog_image(processes->catalog, process->image);
	if (!read_window(process, &window) &&
	    (image->origin != IMAGE_FORK ||
	     !read_window(processes_find_running(processes, image->parent_pid), &window)))
		return false;
	for (uint64_t start = address - address % alignof(struct patch);
	     start - window.start < window.size; start -= alignof(struct patch)) {
		if (take_injected(&window, start, seen) || take_preloaded(&window, start, seen))
			return address < seen->end;
	}
	return false;
}

/* The first known patch that overlaps the range, or NULL. */
static const struct seen_patch *find_known(const struct patch_frames *frames, uint64_t start,
					   uint64_t size)
{
	VECTOR_FOR_EACH(known, &frames->patches) {
		if (known->start < start + size && start < known->end)
			return known;
	}
	return NULL;
}

/*
 * Reads the patch at the address, and its neighbours in one direction. A patch that is first met
 * as the process exits could not be read any more.
 */
static struct error *read_row(const struct processes *processes, struct process *process,
			      const struct region *region, uint64_t address, bool upwards)
{
	struct patch_frames *frames = &process->stacks->patches;
	struct seen_patch seen;
	while (region->start <= address && address < region->end &&
	       !find_known(frames, address, 1) &&
	       read_patch(processes, process, region, address, &seen)) {
		TRY(VECTOR_PUSH(&frames->patches, seen));
		address = upwards ? seen.end : seen.start - 1;
	}
	return NULL;
}

struct error *patch_frames_find(const struct processes *processes, struct process *process,
				const struct region *region, uint64_t address,
				const struct seen_patch **patch)
{
	struct patch_frames *frames = &process->stacks->patches;
	uint64_t page = address - address % MACHINE_SMALLEST_PAGE;
	*patch = NULL;
	if (map_find(&frames->other_pages, page))
		return NULL;
	TRY(read_row(processes, process, region, address, true));
	const struct seen_patch *found = find_known(frames, address, 1);
	if (!found)
		return find_known(frames, page, MACHINE_SMALLEST_PAGE)
			       ? NULL
			       : map_set(&frames->other_pages, page, 0);
	TRY(read_row(processes, process, region, found->start - 1, false));
	*patch = find_known(frames, address, 1);
	return NULL;
}

struct unwind_rule patch_frames_rule(const struct seen_patch *patch,
				     const struct address_space *space, uint64_t address,
				     uint64_t time)
{
	/* A gate leaves the stack pointer as it was at the function's entry. */
	struct unwind_rule rule = rule_at_entry();
	if (address < patch->moved_to) {
		rule.offset += thunk_stub_depth(address - patch->pushes);
		return rule;
	}
	struct moved_origin origin =
		relocator_origin(&patch->moved, patch->moved_from, patch->moved_to, address);
	const struct region *region = address_space_find(space, origin.address, time);
	if (!region || !region->binary)
		return (struct unwind_rule){ .kind = UNWIND_UNKNOWN };
	rule = binary_best_rule(region->binary, origin.address + region->shift);
	if (rule.base == UNWIND_BASE_SP)
		rule.offset += origin.pushed;
	return rule;
}

struct error *patch_frames_add(struct catalog *catalog, uint64_t address, uint32_t *id)
{
	struct module module = { .kind = MODULE_ANONYMOUS };
	struct frame frame = { .address = address };
	TRY(catalog_add_string(catalog, "[reel]", &module.path));
	TRY(catalog_add(catalog, TABLE_MODULES, &module, &frame.module));
	TRY(catalog_add_string(catalog, "[reel patch]", &frame.name));
	return catalog_add(catalog, TABLE_FRAMES, &frame, id);
}
