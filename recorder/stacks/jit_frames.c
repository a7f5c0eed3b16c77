#include "recorder/stacks/jit_frames.h"

#include <errno.h>
#include <sys/uio.h>

#include "common/units.h"
#include "recorder/stacks/jit_map.h"
#include "recorder/stacks/stack_cache.h"
#include "recorder/system/clock.h"

/* A new address has the map read at once, and any other this often, in case it was reused. */
#define READ_INTERVAL (2 * MILLISECOND)
#define CHECK_INTERVAL (100 * MILLISECOND)
/* Code is taken to stay in place for this long, since a collector has to find it unused first. */
#define TRUSTED_SPAN SECOND

enum {
	CODE_SIZE = 64,
	SMALLEST_PAGE = 4096,
	MOST_SIGHTINGS = 1 << 16,
	CHECKS_IN_UPDATE = 1024,
	/* This is the number of all sightings that are not watched, and so stay unconfirmed. */
	UNWATCHED = 1,
};

struct sighting {
	uint64_t address;
	uint64_t first_seen; /* by events */
	uint64_t last_seen;
	uint64_t same_until; /* the code has not changed from `first_seen` to then */
	uint32_t frame;
	bool has_code;
	uint8_t code[CODE_SIZE];
};

struct jit_frames {
	struct jit_map map;
	uint64_t next_read;
	bool has_frames;
	bool is_jvm;
	bool may_not_read_code;
	VECTOR(struct sighting) sightings;
	struct map indexes; /* in `sightings`, by key_of */
	size_t next_to_check;
};

void jit_frames_destroy(struct jit_frames *jit)
{
	if (!jit)
		return;
	jit_map_deinit(&jit->map);
	vector_deinit(&jit->sightings);
	map_deinit(&jit->indexes);
	free(jit);
}

static uint64_t started_at(const struct catalog *catalog, const struct process *process)
{
	if (catalog_image(catalog, process->image)->origin == IMAGE_EXEC)
		return process->start_time;
	uint64_t now = clock_now();
	uint64_t start = process_is_running(process) ? procfs_start_wall_time(process->pid) : 0;
	uint64_t wall_clock = clock_read(CLOCK_REALTIME);
	return start ? now - MIN(now, wall_clock - MIN(start, wall_clock)) : process->start_time;
}

struct error *jit_frames_prepare(struct process *process)
{
	struct stack_cache *cache;
	TRY(stack_cache_get(process, &cache));
	if (!cache->jit)
		TRY_ALLOCATE(cache->jit, 1);
	if (process_is_running(process))
		jit_map_locate(&cache->jit->map, process_any_thread(process));
	return NULL;
}

static bool runs_jvm(const struct process *process)
{
	VECTOR_FOR_EACH(region, &process->space.regions) {
		if (region_is_of_jvm(region))
			return true;
	}
	return false;
}

static uint64_t key_of(const struct frame *frame)
{
	return 2 * frame->address + frame->guessed;
}

/*
 * Returns false if other code is there now. A runtime patches the targets of calls and the like, so
 * that takes a change in most of the bytes.
 */
static bool check_code(struct jit_frames *jit, const struct process *process,
		       struct sighting *sighting)
{
	if (jit->may_not_read_code || !process_is_running(process))
		return true;
	uint64_t page = sighting->address - sighting->address % SMALLEST_PAGE;
	uint64_t start =
		MIN(MAX(sighting->address - CODE_SIZE / 2, page), page + SMALLEST_PAGE - CODE_SIZE);
	uint8_t code[CODE_SIZE];
	struct iovec local = { code, CODE_SIZE };
	struct iovec remote = { (void *)(uintptr_t)start, CODE_SIZE };
	uint64_t now = clock_now();
	if (process_vm_readv((pid_t)process_any_thread(process), &local, 1, &remote, 1, 0) < 0) {
		jit->may_not_read_code = errno != EFAULT && errno != ESRCH;
		return errno != EFAULT || !sighting->has_code;
	}
	size_t changed = 0;
	for (size_t index = 0; sighting->has_code && index < CODE_SIZE; index++)
		changed += code[index] != sighting->code[index];
	if (changed > CODE_SIZE / 2)
		return false;
	memcpy(sighting->code, code, CODE_SIZE);
	sighting->has_code = true;
	sighting->same_until = now;
	return true;
}

/* The last sighting takes its place. */
static void end_sighting(const struct catalog *catalog, struct jit_frames *jit, size_t index)
{
	const struct sighting *last = &jit->sightings.items[jit->sightings.count - 1];
	map_find(&jit->indexes, key_of(catalog_frame(catalog, last->frame)))->value = index;
	map_remove(&jit->indexes,
		   key_of(catalog_frame(catalog, jit->sightings.items[index].frame)));
	VECTOR_SWAP_REMOVE(&jit->sightings, index);
}

static struct error *doubt_name(struct catalog *catalog, uint32_t id)
{
	uint32_t name = catalog_frame(catalog, id)->later_name;
	return name ? catalog_rename_frame(catalog, id, name, true) : NULL;
}

/* The frame keeps what name it has, which the latest events may have got by mistake. */
static struct error *note_replacement(struct catalog *catalog, struct jit_frames *jit, size_t index)
{
	struct sighting sighting = jit->sightings.items[index];
	end_sighting(catalog, jit, index);
	struct jit_function *function = jit_map_find(&jit->map, sighting.address);
	if (function && jit->map.is_snapshot && jit->map.written_at <= sighting.same_until)
		function->is_gone = true;
	return sighting.last_seen > sighting.same_until ? doubt_name(catalog, sighting.frame)
							: NULL;
}

static bool is_near_in_time(const struct jit_map *map, const struct sighting *sighting)
{
	return map->written_at + TRUSTED_SPAN >= sighting->first_seen &&
	       map->written_at <= sighting->same_until + TRUSTED_SPAN;
}

static struct error *name_again(struct catalog *catalog, struct process *process, size_t index)
{
	struct jit_frames *jit = process->stacks->jit;
	struct sighting *sighting = &jit->sightings.items[index];
	const struct jit_function *function = jit_map_find(&jit->map, sighting->address);
	if (!function)
		return NULL;
	if (!check_code(jit, process, sighting))
		return note_replacement(catalog, jit, index);

	uint32_t name;
	TRY(catalog_add_string(catalog, function->name, &name));
	uint32_t id = sighting->frame;
	const struct frame *frame = catalog_frame(catalog, id);
	bool is_sure = frame->later_name && !frame->is_unconfirmed;
	bool is_near = is_near_in_time(&jit->map, sighting);
	if (is_sure && name != frame->later_name) {
		/* The code that took its place looks the same. */
		end_sighting(catalog, jit, index);
		return doubt_name(catalog, id);
	}
	if (!jit->map.is_snapshot)
		end_sighting(catalog, jit, index);
	return catalog_rename_frame(catalog, id, name, !is_sure && !is_near);
}

static struct error *read_map(struct catalog *catalog, struct process *process)
{
	struct jit_frames *jit = process->stacks->jit;
	/* The agent tells of an exit before the last handlers run, which may write the map. */
	jit->map.not_after = process->end_time + (process->exited ? TRUSTED_SPAN : 0);
	bool has_changed;
	TRY(jit_map_update(&jit->map, &has_changed));
	jit->next_read = clock_now() + READ_INTERVAL;
	for (size_t index = jit->sightings.count; has_changed && index--;)
		TRY(name_again(catalog, process, index));
	return NULL;
}

struct error *jit_frames_update(struct catalog *catalog, struct process *process)
{
	struct jit_frames *jit = process->stacks ? process->stacks->jit : NULL;
	if (!jit || !jit->has_frames)
		return NULL;
	TRY(read_map(catalog, process));
	uint64_t now = clock_now();
	for (size_t left = MIN(jit->sightings.count, CHECKS_IN_UPDATE); left--;) {
		size_t index = jit->next_to_check++ % jit->sightings.count;
		struct sighting *sighting = &jit->sightings.items[index];
		if (now >= sighting->same_until + CHECK_INTERVAL &&
		    !check_code(jit, process, sighting))
			TRY(note_replacement(catalog, jit, index));
	}
	return NULL;
}

static struct error *add_named(struct catalog *catalog, struct frame frame,
			       const struct jit_function *function, bool is_unconfirmed,
			       uint32_t *id)
{
	if (function) {
		frame.offset = frame.address - function->start;
		TRY(catalog_add_string(catalog, function->name, &frame.name));
	}
	if (!frame.sighting && frame.name && is_unconfirmed)
		frame.sighting = UNWATCHED;
	if (frame.sighting && frame.name) {
		frame.later_name = frame.name;
		frame.is_unconfirmed = is_unconfirmed;
	}
	return catalog_add(catalog, TABLE_FRAMES, &frame, id);
}

static struct error *add_sighting(struct catalog *catalog, struct process *process, uint64_t time,
				  struct frame frame, const struct jit_function *function,
				  uint32_t *id)
{
	struct jit_frames *jit = process->stacks->jit;
	if (jit->sightings.count == MOST_SIGHTINGS)
		return add_named(catalog, frame, function, true, id);
	struct sighting sighting = { frame.address, time, time, .same_until = time };
	check_code(jit, process, &sighting);
	/* No two frames get this number, since the catalog only grows. */
	frame.sighting = UNWATCHED + catalog_count(catalog, TABLE_FRAMES);
	TRY(add_named(catalog, frame, function, !is_near_in_time(&jit->map, &sighting), id));
	sighting.frame = *id;
	TRY(VECTOR_PUSH(&jit->sightings, sighting));
	return map_set(&jit->indexes, key_of(&frame), jit->sightings.count - 1);
}

static struct error *begin(const struct catalog *catalog, struct process *process)
{
	TRY(jit_frames_prepare(process));
	struct jit_frames *jit = process->stacks->jit;
	jit->has_frames = true;
	jit->is_jvm = jit->map.is_snapshot = runs_jvm(process);
	jit->map.not_before = started_at(catalog, process);
	return NULL;
}

struct error *jit_frames_add(struct catalog *catalog, struct process *process, uint64_t time,
			     struct frame frame, uint32_t *id)
{
	if (!process->stacks || !process->stacks->jit || !process->stacks->jit->has_frames)
		TRY(begin(catalog, process));
	struct jit_frames *jit = process->stacks->jit;
	if (clock_now() >= jit->next_read ||
	    !(map_find(&jit->indexes, key_of(&frame)) || jit_map_find(&jit->map, frame.address)))
		TRY(read_map(catalog, process));

	/* HotSpot has replaced its code long before a snapshot says so. */
	const struct former_function *former =
		jit->is_jvm ? NULL : jit_map_find_former(&jit->map, frame.address, time);
	const struct jit_function *function = jit_map_find(&jit->map, frame.address);
	if (former) {
		/* The time of a log is that of its last line, so the successor is likelier there.
		 */
		bool is_unsure = time > former->last_listed;
		bool is_successor = is_unsure && function && !jit->map.is_snapshot;
		return add_named(catalog, frame, is_successor ? function : &former->function,
				 is_unsure, id);
	}
	const struct map_entry *known = map_find(&jit->indexes, key_of(&frame));
	if (known) {
		struct sighting *sighting = &jit->sightings.items[known->value];
		sighting->last_seen = MAX(sighting->last_seen, time);
		*id = sighting->frame;
		return NULL;
	}
	if (function && !jit->map.is_snapshot)
		return add_named(catalog, frame, function, false, id);
	return add_sighting(catalog, process, time, frame,
			    function && !function->is_gone ? function : NULL, id);
}
