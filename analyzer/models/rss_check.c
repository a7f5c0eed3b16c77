#include "analyzer/models/rss_check.h"

#include <inttypes.h>

#include "analyzer/playback/coverage.h"
#include "analyzer/playback/image_names.h"
#include "common/buffer.h"
#include "common/units.h"

enum {
	/* Size classes, arenas and holes make a heap larger than its blocks. */
	FRAGMENTATION = 2,
	/* For static data, the main stack and the allocator's own tables. */
	ALLOWANCE = 8 << 20,
	/* A smaller part of the growth than one in so many is not worth a warning. */
	ALLOWED_SHARE = 4,
	/* The loader relocates at most a byte of data for so many bytes of code. */
	CODE_PER_DATA = 8,
	/* Sampling is most unlikely to miss so many intervals of memory, even in 8-byte blocks. */
	ALLOWED_INTERVALS = 64,
};

struct checked_image {
	struct live_owner live;
	struct footprint mapped;
	/* What it had when its blocks were first followed, unless that was from its start: */
	uint64_t first_anonymous;
	uint64_t first_writable;
	uint64_t gain; /* the highest in the window */
	uint64_t gain_time;
	bool lost_events;
};

static struct error *choose_tag(void *context UNUSED, struct live_owner *owner UNUSED,
				const struct event *event, uint32_t *tag)
{
	*tag = event->stack;
	return NULL;
}

static struct error *mapping_began(void *context UNUSED, struct live_owner *owner,
				   const struct block *block, const struct event *event UNUSED)
{
	footprint_add(&((struct checked_image *)owner)->mapped, block->size);
	return NULL;
}

static struct error *mapping_ended(void *context UNUSED, struct live_owner *owner,
				   const struct live_ending *ending,
				   const struct event *event UNUSED)
{
	((struct checked_image *)owner)->mapped.bytes -=
		ending->was.block.size - ending->head - ending->tail;
	return NULL;
}

static void mapping_doubted(void *context UNUSED, const struct block *block UNUSED)
{
}

static struct error *image_emptied(void *context UNUSED, struct live_owner *owner,
				   uint64_t time UNUSED, bool leaked UNUSED)
{
	((struct checked_image *)owner)->mapped.bytes = 0;
	return NULL;
}

static struct error *events_lost(void *context, struct live_owner *owner,
				 const struct event *event UNUSED)
{
	struct rss_check *check = context;
	*(owner ? &((struct checked_image *)owner)->lost_events : &check->lost_events) = true;
	return NULL;
}

static const struct live_observer observer = {
	.choose_tag = choose_tag,
	.block_ended = mapping_ended,
	.block_doubted = mapping_doubted,
	.block_began = mapping_began,
	.owner_emptied = image_emptied,
	.events_lost = events_lost,
	.owner_size = sizeof(struct checked_image),
};

void rss_check_init(struct rss_check *check, const struct playback *playback)
{
	*check = (struct rss_check){
		.playback = playback,
		.mappings = { SPACE_MMAP, playback->catalog, &observer, .context = check },
	};
}

void rss_check_deinit(struct rss_check *check)
{
	live_deinit(&check->mappings);
}

static void take_reading(const struct playback *playback, struct checked_image *checked,
			 const struct event *event)
{
	const struct image *image = catalog_image(playback->catalog, checked->live.id);
	bool has_past = image->origin != IMAGE_EXEC ||
			image->start_time <
				MAX(playback->status->start_time, playback_blocks_from(playback));
	if (has_past &&
	    (!checked->first_anonymous || event->time < playback_blocks_from(playback))) {
		checked->first_anonymous = event->rss.anonymous;
		checked->first_writable = event->rss.writable;
	}
	/* Relocated read-only data, and old memory that is first touched now, add only to RSS. */
	uint64_t gain = MIN(excess(event->rss.anonymous, checked->first_anonymous),
			    excess(event->rss.writable, checked->first_writable));
	if (gain > checked->gain && playback_includes(playback, event)) {
		checked->gain = gain;
		checked->gain_time = event->time;
	}
}

struct error *rss_check_follow(struct rss_check *check, const struct event *event)
{
	bool is_mapping = event_space(event) == SPACE_MMAP;
	if (!is_mapping && event->kind != EVENT_RSS && event->kind != EVENT_REGION)
		return live_follow(&check->mappings, event);
	struct live_owner *owner;
	TRY(live_find_owner(&check->mappings, event, &owner));
	if (is_mapping)
		return live_apply_range(&check->mappings, owner, event);
	if (event->kind == EVENT_RSS && event->rss.anonymous)
		take_reading(check->playback, (struct checked_image *)owner, event);
	return NULL;
}

struct error *rss_check_restart(struct rss_check *check)
{
	return live_restart(&check->mappings, check->playback->status->end_time);
}

/* What of the growth the heap cannot account for, even at a stretch. */
static uint64_t beyond_heap(const struct rss_check *check, const struct checked_image *checked,
			    uint64_t heap, uint64_t code)
{
	uint64_t allowance =
		MAX(ALLOWANCE, MAX(checked->gain / ALLOWED_SHARE, code / CODE_PER_DATA));
	return round_unsigned((double)checked->gain - FRAGMENTATION * (double)heap -
			      (double)allowance -
			      ALLOWED_INTERVALS * (double)check->playback->header->sample_interval);
}

static const char *likely_cause(const struct rss_check *check, const struct checked_image *checked)
{
	if (check->lost_events || checked->lost_events)
		return "It may have been allocated by the events that were lost or went unseen";
	return "It may belong to a runtime or allocator that makes its own system calls (as Go's "
	       "does), to static arrays or stacks, or to holes in the heap";
}

/* The bytes of code that each image has from files, as far as its stacks have passed through it. */
static void measure_code(const struct catalog *catalog, uint64_t *sizes)
{
	for (uint32_t id = 1; id < catalog_count(catalog, TABLE_MAPPINGS); id++) {
		const struct mapping *mapping = catalog_mapping(catalog, id);
		if (catalog_module(catalog, mapping->module)->kind != MODULE_ANONYMOUS)
			sizes[mapping->image] += mapping->size;
	}
}

/* The images that have some shortfall, and the one with the largest. */
struct shortfall {
	const struct checked_image *worst;
	uint64_t heap; /* of that one */
	uint64_t bytes;
	uint64_t count;
};

static struct error *say_shortfall(const struct rss_check *check, const struct shortfall *shortfall,
				   bool is_in_mappings, struct warnings *warnings)
{
	const struct catalog *catalog = check->playback->catalog;
	const struct checked_image *worst = shortfall->worst;
	if (!worst)
		return NULL;
	struct buffer growth CLEANUP(buffer_deinit) = { 0 };
	buffer_printf(&growth, "pid %" PRIu32 " %s", catalog_image(catalog, worst->live.id)->pid,
		      image_short_name(catalog, worst->live.id));
	if (shortfall->count > 1)
		buffer_printf(&growth, " (and of %s other process%s; pick one with --pid)",
			      format_count(shortfall->count - 1).text,
			      shortfall->count > 2 ? "es" : "");
	buffer_printf(&growth, ": its anonymous RSS had grown by %s at %s",
		      format_size(worst->gain).text, format_duration(worst->gain_time).text);
	if (playback_blocks_from(check->playback))
		buffer_printf(&growth, ", counted from %s",
			      format_duration(playback_blocks_from(check->playback)).text);
	TRY(buffer_check(&growth));
	if (is_in_mappings)
		return warnings_add(
			warnings, WARNING_REMARK,
			"the heap is the lesser part of the memory of %s, and its heap accounts "
			"for at most %s. The rest may be in mappings, such as threads' stacks or a "
			"runtime's own heap; see --space mmap",
			(const char *)growth.bytes, format_size(shortfall->heap).text);
	return warnings_add(
		warnings, WARNING_LOUD,
		"this report misses much of the memory of %s, and its recorded heap and mappings "
		"account for at most %s. %s. To see which code touches it, record with --cpu-event "
		"page-faults",
		(const char *)growth.bytes,
		format_size(worst->mapped.highest + shortfall->heap).text,
		likely_cause(check, worst));
}

struct error *rss_check_warn(const struct rss_check *check, heap_footprint_finder *find,
			     const void *context, struct warnings *warnings, bool *misses_much)
{
	const struct catalog *catalog = check->playback->catalog;
	uint64_t *code AUTO_FREE = NULL;
	TRY_ALLOCATE(code, catalog_count(catalog, TABLE_IMAGES));
	measure_code(catalog, code);
	struct shortfall unseen = { 0 };
	struct shortfall in_mappings = { 0 };
	VECTOR_FOR_EACH(owner, &check->mappings.owners) {
		const struct checked_image *checked = (const struct checked_image *)*owner;
		/* The agent tells of an exec only once the new program is loaded, and has grown. */
		if (!checked || checked->live.state == OWNER_REPLACED)
			continue;
		uint64_t heap = find(context, checked->live.id);
		uint64_t rest = beyond_heap(check, checked, heap, code[checked->live.id]);
		uint64_t unexplained = excess(rest, checked->mapped.highest);
		struct shortfall *kind = unexplained ? &unseen : &in_mappings;
		uint64_t bytes = unexplained ?: rest;
		if (bytes > kind->bytes)
			*kind = (struct shortfall){ checked, heap, bytes, kind->count };
		kind->count += bytes > 0;
	}
	*misses_much = unseen.worst;
	TRY(say_shortfall(check, &unseen, false, warnings));
	return say_shortfall(check, &in_mappings, true, warnings);
}
