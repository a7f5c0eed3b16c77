#include "recorder/sources/recording.h"

#include <stdarg.h>

#include "recorder/system/clock.h"

static struct event event_about(enum event_kind kind, unsigned sources,
				const struct process *process, uint64_t from, uint64_t to)
{
	return (struct event){
		.time = to,
		.kind = kind,
		.sources = sources,
		.thread = process ? process->main_thread : 0,
		.span.from = from,
	};
}

struct error *recording_warn(struct recording *recording, unsigned sources,
			     const struct process *process, const char *format, ...)
{
	/* The trace has them all. */
	enum { MAX_PRINTED = 20 };

	char text[1024];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);

	struct event event = event_about(EVENT_NOTE, sources, process, 0, clock_now());
	TRY(catalog_add_string(&recording->catalog, text, &event.label));
	if (!map_find(&recording->warnings, event.label) &&
	    recording->warnings.count < MAX_PRINTED) {
		if (recording->on_warning)
			recording->on_warning(text);
		TRY(map_set(&recording->warnings, event.label, 0));
	}
	return order_add(&recording->order, &event);
}

struct error *recording_add_gap(struct recording *recording, unsigned sources,
				const struct process *process, uint64_t from, uint64_t to,
				const char *reason)
{
	struct event event = event_about(EVENT_GAP, sources, process, from, to);
	TRY(catalog_add_string(&recording->catalog, reason, &event.label));
	recording->gaps++;
	return order_add(&recording->order, &event);
}

struct error *recording_add_loss(struct recording *recording, unsigned sources,
				 const struct process *process, uint64_t from, uint64_t to,
				 uint64_t count, const char *reason)
{
	struct event event = event_about(EVENT_LOSS, sources, process, from, to);
	event.span.count = count;
	TRY(catalog_add_string(&recording->catalog, reason, &event.label));
	recording->lost += count;
	return order_add(&recording->order, &event);
}
