#include "analyzer/models/cpu.h"

#include <stddef.h>

#include "analyzer/playback/counter_names.h"

void cpu_model_init(struct cpu_model *model, const struct playback *playback)
{
	model->playback = playback;
	intern_table_init(&model->sites, sizeof(struct cpu_site),
			  offsetof(struct cpu_site, period));
}

void cpu_model_deinit(struct cpu_model *model)
{
	intern_table_deinit(&model->sites);
}

struct error *cpu_model_consume(void *context, const struct event_batch *batch)
{
	struct cpu_model *model = context;
	for (size_t index = 0; index < batch->count; index++) {
		const struct event *event = &batch->events[index];
		if (event->kind != EVENT_CPU_SAMPLE || !playback_includes(model->playback, event))
			continue;
		const struct thread *thread =
			catalog_thread(model->playback->catalog, event->thread);
		struct cpu_site key = { .image = thread->image,
					.thread_name = thread->name,
					.stack = event->stack };
		uint32_t id;
		TRY(intern_table_add(&model->sites, &key, &id));
		struct cpu_site *site = intern_table_row(&model->sites, id);
		site->period += event->sample.period;
		site->samples++;
	}
	return NULL;
}

bool cpu_period_is_time(const struct playback *playback)
{
	return counter_is_time(catalog_string(playback->catalog, playback->header->cpu_event));
}
