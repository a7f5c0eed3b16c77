#include "recorder/pipeline/pipeline.h"

#include "common/string_printf.h"
#include "recorder/system/clock.h"

void pipeline_deinit(struct pipeline *pipeline)
{
	order_deinit(&pipeline->order);
	map_deinit(&pipeline->warnings);
	map_deinit(&pipeline->lost_by_reason);
	catalog_deinit(&pipeline->catalog);
}

void pipeline_mark_rows(const struct pipeline *pipeline, struct catalog_marks *marks)
{
	order_mark_rows(&pipeline->order, marks);
	MAP_FOR_EACH(entry, &pipeline->warnings)
		catalog_mark(marks, TABLE_STRINGS, entry->key);
}

struct error *pipeline_warn(struct pipeline *pipeline, unsigned sources, uint32_t thread,
			    const char *format, ...)
{
	/* More would flood a terminal, and the trace has them all. */
	enum { MAX_LISTED = 20 };

	char *text AUTO_FREE = FORMATTED(format);
	TRY_MEMORY(text);

	struct event event = { clock_now(), EVENT_NOTE, .sources = sources, .thread = thread };
	TRY(catalog_add_passing_string(&pipeline->catalog, text, &event.label));
	if (!map_find(&pipeline->warnings, event.label) && pipeline->warnings.count < MAX_LISTED) {
		if (pipeline->on_warning)
			pipeline->on_warning(text);
		TRY(map_set(&pipeline->warnings, event.label, 0));
	}
	return order_add(&pipeline->order, &event);
}

struct error *pipeline_add_note(struct pipeline *pipeline, const char *text)
{
	struct event event = { clock_now(), EVENT_NOTE, .sources = SOURCE_ALL };
	TRY(catalog_add_passing_string(&pipeline->catalog, text, &event.label));
	return order_add(&pipeline->order, &event);
}

struct error *pipeline_add_gap(struct pipeline *pipeline, unsigned sources, uint32_t thread,
			       uint64_t from, uint64_t to, const char *reason)
{
	struct event event = { to, EVENT_GAP, .sources = sources, .thread = thread };
	event.span.from = from;
	TRY(catalog_add_passing_string(&pipeline->catalog, reason, &event.label));
	pipeline->gaps++;
	return order_add(&pipeline->order, &event);
}

struct error *pipeline_add_loss(struct pipeline *pipeline, unsigned sources, uint32_t thread,
				uint64_t from, uint64_t to, uint64_t count, const char *reason)
{
	struct event event = { to, EVENT_LOSS, .sources = sources, .thread = thread };
	event.span.from = from;
	event.span.count = count;
	TRY(catalog_add_string(&pipeline->catalog, reason, &event.label));
	struct map_entry *total;
	TRY(map_insert(&pipeline->lost_by_reason, event.label, &total));
	total->value += count;
	pipeline->lost += count;
	return order_add(&pipeline->order, &event);
}
