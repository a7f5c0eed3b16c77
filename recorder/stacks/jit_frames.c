#include "recorder/stacks/jit_frames.h"

#include "common/units.h"
#include "recorder/stacks/catalog_stacks.h"
#include "recorder/stacks/hotspot_code.h"
#include "recorder/stacks/jit_map.h"
#include "recorder/stacks/stack_cache.h"
#include "recorder/system/clock.h"

/* A new address has the map read at once, and any other this often, in case it was reused. */
#define READ_INTERVAL (2 * MILLISECOND)
/*
 * Code is taken to stay in place for so long before and after it was seen, since a collector has to
 * find it unused first. That does not hold for a while after the JIT has been seen to replace some.
 */
#define TRUSTED_SPAN (500 * MILLISECOND)
#define DISTRUST_AFTER_REPLACEMENT (10 * SECOND)
#define REST (100 * MILLISECOND)

enum {
	MOST_SIGHTINGS = 1 << 16,
	CHECKS_IN_UPDATE = 16 * WITNESSES_AT_ONCE,
	/* This is the number of all sightings that are not watched, and so stay unconfirmed. */
	UNWATCHED = 1,
};

struct sighting {
	uint64_t address;
	uint64_t first_seen; /* by events */
	uint64_t last_seen;
	uint64_t same_until; /* the code has not changed from `first_seen` to then */
	uint32_t frame;
	struct code_witness witness;
};

struct jit_frames {
	struct jit_map map;
	uint64_t next_read;
	bool has_frames;
	bool is_jvm;
	struct hotspot_code hotspot;
	bool may_not_read_code;
	VECTOR(struct sighting) sightings;
	struct map indexes; /* in `sightings`, by address */
	size_t next_to_check;
	uint64_t distrusted_until;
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

struct error *jit_frames_mark_rows(const struct jit_frames *jit, struct catalog_marks *marks)
{
	VECTOR_FOR_EACH(sighting, &jit->sightings) {
		catalog_mark(marks, TABLE_FRAMES, sighting->frame);
		TRY(map_set(&marks->sightings,
			    catalog_frame(marks->catalog, sighting->frame)->sighting, 0));
	}
	return NULL;
}

static uint64_t started_at(const struct catalog *catalog, const struct process *process)
{
	if (catalog_image(catalog, process->image)->origin == IMAGE_EXEC)
		return process->start_time;
	uint64_t start = process_is_running(process) ? procfs_start_wall_time(process->pid) : 0;
	return start ? clock_at_wall_time(start) : process->start_time;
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

static const struct region *find_jvm(const struct process *process)
{
	VECTOR_FOR_EACH(region, &process->space.regions) {
		if (region_is_of_jvm(region))
			return region;
	}
	return NULL;
}

/* Sets the verdicts of a run of sightings. */
static void check_code(struct jit_frames *jit, const struct process *process,
		       struct sighting *sightings, size_t count)
{
	struct code_witness *witnesses[WITNESSES_AT_ONCE];
	for (size_t index = 0; index < count; index++) {
		witnesses[index] = &sightings[index].witness;
		witnesses[index]->verdict = CODE_UNSEEN;
	}
	uint64_t now = clock_now();
	if (!jit->may_not_read_code && process_is_running(process))
		jit->may_not_read_code =
			!code_witnesses_check(process_any_thread(process), witnesses, count);
	for (size_t index = 0; index < count; index++) {
		if (witnesses[index]->verdict == CODE_SAME)
			sightings[index].same_until = now;
	}
}

/* The last sighting takes its place. */
static void end_sighting(struct jit_frames *jit, size_t index)
{
	const struct sighting *last = &jit->sightings.items[jit->sightings.count - 1];
	map_find(&jit->indexes, last->address)->value = index;
	map_remove(&jit->indexes, jit->sightings.items[index].address);
	VECTOR_SWAP_REMOVE(&jit->sightings, index);
}

/* A stack may hold a copy of the frame that is marked as guessed, so that is renamed too. */
static struct error *rename_frame(struct catalog *catalog, uint32_t id, uint32_t name,
				  bool is_unconfirmed)
{
	TRY(catalog_rename_frame(catalog, id, name, is_unconfirmed));
	TRY(add_guessed_copy(catalog, &id));
	return catalog_rename_frame(catalog, id, name, is_unconfirmed);
}

static struct error *doubt_name(struct catalog *catalog, uint32_t id)
{
	uint32_t name = catalog_frame(catalog, id)->later_name;
	return name ? rename_frame(catalog, id, name, true) : NULL;
}

/* The frame keeps what name it has, which the latest events may have got by mistake. */
static struct error *note_replacement(struct catalog *catalog, struct jit_frames *jit, size_t index)
{
	struct sighting sighting = jit->sightings.items[index];
	end_sighting(jit, index);
	jit->distrusted_until = clock_now() + DISTRUST_AFTER_REPLACEMENT;
	struct jit_function *function = jit_map_find(&jit->map, sighting.address);
	if (function && jit->map.is_snapshot && jit->map.written_at <= sighting.same_until)
		function->is_gone = true;
	return sighting.last_seen > sighting.same_until ? doubt_name(catalog, sighting.frame)
							: NULL;
}

static bool is_near_in_time(const struct jit_frames *jit, const struct sighting *sighting)
{
	uint64_t written_at = jit->map.written_at;
	uint64_t span = written_at < jit->distrusted_until ? 0 : TRUSTED_SPAN;
	return (!jit->map.is_snapshot || written_at + span >= sighting->first_seen) &&
	       written_at <= sighting->same_until + span;
}

static struct error *name_again(struct catalog *catalog, struct process *process, size_t index)
{
	struct jit_frames *jit = process->stacks->jit;
	struct sighting *sighting = &jit->sightings.items[index];
	const struct jit_function *function = jit_map_find(&jit->map, sighting->address);
	if (!function)
		return NULL;
	check_code(jit, process, sighting, 1);
	if (sighting->witness.verdict == CODE_REPLACED)
		return note_replacement(catalog, jit, index);

	uint32_t name;
	TRY(catalog_add_passing_string(catalog, function->name, &name));
	uint32_t id = sighting->frame;
	const struct frame *frame = catalog_frame(catalog, id);
	bool is_sure = frame->later_name && !frame->is_unconfirmed;
	bool is_near = is_near_in_time(jit, sighting);
	if (is_sure && name != frame->later_name) {
		/* The code that took its place looks the same. */
		end_sighting(jit, index);
		return doubt_name(catalog, id);
	}
	if (!jit->map.is_snapshot)
		end_sighting(jit, index);
	return rename_frame(catalog, id, name, !is_sure && !is_near);
}

static struct error *read_map(struct catalog *catalog, struct process *process)
{
	struct jit_frames *jit = process->stacks->jit;
	/* The agent tells of an exit before the last handlers run, which may write the map. */
	jit->map.not_after = process->end_time + (process->exited ? SECOND : 0);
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
	/* They are checked from the last, since that one moves when another ends. */
	if (!jit->next_to_check || jit->next_to_check > jit->sightings.count)
		jit->next_to_check = jit->sightings.count;
	for (size_t done = 0; jit->next_to_check && done < CHECKS_IN_UPDATE;) {
		size_t count = MIN(jit->next_to_check, WITNESSES_AT_ONCE);
		check_code(jit, process, &jit->sightings.items[jit->next_to_check - count], count);
		for (done += count; count--;) {
			size_t index = --jit->next_to_check;
			if (jit->sightings.items[index].witness.verdict == CODE_REPLACED)
				TRY(note_replacement(catalog, jit, index));
		}
	}
	return NULL;
}

static struct error *add_named(struct catalog *catalog, struct frame frame,
			       const struct jit_function *function, bool is_unconfirmed,
			       uint32_t *id)
{
	if (function) {
		frame.offset = frame.address - function->start;
		TRY(catalog_add_passing_string(catalog, function->name, &frame.name));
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
	if (jit->may_not_read_code || !process_is_running(process) ||
	    !hotspot_code_witness(&jit->hotspot, process_any_thread(process), frame.address,
				  &sighting.witness))
		sighting.witness = code_witness_around(frame.address);
	check_code(jit, process, &sighting, 1);
	frame.sighting = catalog->latest_sighting =
		MAX(catalog->latest_sighting + 1, UNWATCHED + 1);
	TRY(add_named(catalog, frame, function, !is_near_in_time(jit, &sighting), id));
	sighting.frame = *id;
	TRY(VECTOR_PUSH(&jit->sightings, sighting));
	return map_set(&jit->indexes, frame.address, jit->sightings.count - 1);
}

/* *id is 0 if the code has been replaced, as it may be when it runs again after a rest. */
static struct error *see_again(struct catalog *catalog, struct process *process, size_t index,
			       uint64_t time, uint32_t *id)
{
	struct jit_frames *jit = process->stacks->jit;
	struct sighting *sighting = &jit->sightings.items[index];
	*id = 0;
	if (time > sighting->last_seen + REST && time > sighting->same_until)
		check_code(jit, process, sighting, 1);
	if (sighting->witness.verdict == CODE_REPLACED)
		return note_replacement(catalog, jit, index);
	sighting->last_seen = MAX(sighting->last_seen, time);
	*id = sighting->frame;
	return NULL;
}

static struct error *begin(const struct catalog *catalog, struct process *process)
{
	TRY(jit_frames_prepare(process));
	struct jit_frames *jit = process->stacks->jit;
	jit->has_frames = true;
	const struct region *libjvm = find_jvm(process);
	jit->is_jvm = jit->map.is_snapshot = libjvm != NULL;
	if (libjvm && process_is_running(process))
		TRY(hotspot_code_init(&jit->hotspot, process_any_thread(process), libjvm));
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
	    !(map_find(&jit->indexes, frame.address) || jit_map_find(&jit->map, frame.address)))
		TRY(read_map(catalog, process));

	/* HotSpot has replaced its code long before a snapshot says so. */
	const struct former_function *former =
		jit->is_jvm ? NULL : jit_map_find_former(&jit->map, frame.address, time);
	const struct jit_function *function = jit_map_find(&jit->map, frame.address);
	if (former) {
		/* A log's time is that of its last line, so the successor is likelier there. */
		bool is_unsure = time > former->last_listed;
		bool is_successor = is_unsure && function && !jit->map.is_snapshot;
		return add_named(catalog, frame, is_successor ? function : &former->function,
				 is_unsure, id);
	}
	const struct map_entry *known = map_find(&jit->indexes, frame.address);
	if (known) {
		TRY(see_again(catalog, process, known->value, time, id));
		if (*id)
			return NULL;
	}
	if (function && !jit->map.is_snapshot)
		return add_named(catalog, frame, function, false, id);
	return add_sighting(catalog, process, time, frame,
			    function && !function->is_gone ? function : NULL, id);
}
