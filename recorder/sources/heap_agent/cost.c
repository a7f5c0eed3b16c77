#include "recorder/sources/heap_agent/cost.h"

#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/clock.h"

/* `./dev bench estimate` shows how well these fit. */
const struct agent_prices preload_prices = {
	.passed_call = 1, .event = 40, .sampled_event = 1000, .new_stack = 500
};

/* No allocator takes fewer nanoseconds for a call. That bounds the estimate on a fast machine. */
enum { LEAST_FOR_CALL = 8 };

/* Nanoseconds for each Python frame of an event, and for a call through Python's hooks. */
enum { PYTHON_FRAME = 1, SAMPLED_PYTHON_FRAME = 20, PYTHON_HOOK = 5 };

/* The agent's counts may go back if the target has overwritten them. */
static void collect_counts(struct receiver *receiver)
{
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		const struct preload_memory *memory = image->memory ?: image->remains;
		if (!memory || image->broken)
			continue;
		uint64_t waited = LOAD(memory->waited_stamps);
		receiver->meter.work.waited_stamps += waited - MIN(waited, image->waited_stamps);
		image->waited_stamps = waited;
		uint64_t frames = LOAD(memory->python_frames);
		receiver->meter.work.python_frames += frames - MIN(frames, image->python_frames);
		image->python_frames = frames;
	}
}

/* Threads that wait at once would not all have run, so only the CPUs that were left over count. */
static uint64_t time_lost_in_waits(const struct receiver *receiver, uint64_t stamps,
				   uint64_t elapsed, uint64_t target_time)
{
	uint64_t capacity = elapsed * receiver->pipeline->header.cpu_count;
	__uint128_t waited = (__uint128_t)stamps * receiver->clock.rate >> 32;
	return MIN(waited, capacity - MIN(capacity, target_time));
}

void receiver_read_cost(struct receiver *receiver, const struct agent_prices *prices,
			uint64_t target_time, struct source_cost *cost)
{
	collect_counts(receiver);
	struct agent_meter *meter = &receiver->meter;
	const struct agent_work *work = &meter->work;
	bool is_sampled = receiver->pipeline->header.sample_interval;
	uint64_t now = clock_now();
	uint64_t time = target_time - meter->target_time;
	uint64_t events = work->events - meter->priced.events;
	uint64_t passed_calls = work->passed_calls - meter->priced.passed_calls;

	double priced = (double)events * (is_sampled ? prices->sampled_event : prices->event) +
			(double)passed_calls * prices->passed_call +
			(double)(work->stacks - meter->priced.stacks) * prices->new_stack +
			(double)(work->python_frames - meter->priced.python_frames) *
				(is_sampled ? SAMPLED_PYTHON_FRAME : PYTHON_FRAME);
	if (receiver->settings.python_objects)
		priced += (double)(events + passed_calls) * PYTHON_HOOK;
	/* The calls that were passed over are too uncertain to set a bound. */
	uint64_t most = time - MIN(time, events * LEAST_FOR_CALL);
	meter->processor_time += (uint64_t)MIN(priced, (double)most);
	meter->waiting_time +=
		time_lost_in_waits(receiver, work->waited_stamps - meter->priced.waited_stamps,
				   now - meter->time, time);
	meter->priced = *work;
	meter->time = now;
	meter->target_time = target_time;

	*cost = (struct source_cost){
		.processor_time = meter->processor_time,
		.waiting_time = meter->waiting_time,
		.count = work->events + work->passed_calls,
		.counted = "calls",
		.advice = is_sampled ? "a larger --sample costs less"
				     : "--sample 512K costs far less",
		.is_expected = receiver->launch->state != LAUNCH_NONE,
	};
}
