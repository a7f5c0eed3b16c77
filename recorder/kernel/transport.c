#include "recorder/kernel/transport.h"

#include <errno.h>

#include "common/buffer.h"
#include "common/units.h"
#include "recorder/kernel/perf_event.h"

/* A round is bounded, so that a busy target cannot keep the recorder from its other work. */
enum { RECORDS_A_ROUND = 4096 };

/*
 * A program cannot choose to wake a perf buffer's reader, as it can a ring's. The watermark is low
 * so that a record with stack bytes, which needs a prompt answer, soon reaches it.
 */
#define PERF_WAKEUP_SIZE (8 * KIB)

struct transport {
	record_handler *handler;
	void *context;
	struct ring_buffer *ring;
	struct perf_buffer *perf_buffers;
	struct buffer aligned;
	size_t records; /* in this round */
	uint64_t last_time;
	struct error *error;
};

static void hand_over(struct transport *transport, const struct wire_header *record, size_t size)
{
	if (transport->error || size < sizeof(*record))
		return;
	transport->records++;
	transport->last_time = record->time;
	transport->error = transport->handler(transport->context, record, size);
}

/* A negative result stops libbpf after this record. */
static int take_from_ring(void *context, void *record, size_t size)
{
	struct transport *transport = context;
	hand_over(transport, record, size);
	return transport->error || transport->records >= RECORDS_A_ROUND ? -EAGAIN : 0;
}

/* Losses are counted by the programs, so perf's own records of them are not needed. */
static enum bpf_perf_event_ret take_from_perf_buffer(void *context, int cpu UNUSED,
						     struct perf_event_header *event)
{
	struct transport *transport = context;
	if (event->type != PERF_RECORD_SAMPLE)
		return LIBBPF_PERF_EVENT_CONT;

	/* The 32-bit size in front leaves the record unaligned. */
	struct cursor sample = cursor_over(event + 1, event->size - sizeof(*event));
	struct cursor record = cursor_slice(&sample, cursor_unsigned(&sample, 4));
	transport->aligned.size = 0;
	buffer_put(&transport->aligned, record.at, cursor_left(&record));
	hand_over(transport, (const void *)transport->aligned.bytes, transport->aligned.size);
	return LIBBPF_PERF_EVENT_CONT;
}

static struct error *open_perf_buffers(struct transport *transport, const struct core *core,
				       struct poller *poller)
{
	struct perf_event_attr attributes = {
		.size = sizeof(attributes),
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_BPF_OUTPUT,
		.sample_type = PERF_SAMPLE_RAW,
		.sample_period = 1,
		.watermark = true,
		.wakeup_watermark = MIN(PERF_WAKEUP_SIZE, core->buffer_size / 4),
	};
	transport->perf_buffers =
		perf_buffer__new_raw(core->perf_buffers, core->buffer_size / getpagesize(),
				     &attributes, take_from_perf_buffer, transport, NULL);
	if (!transport->perf_buffers)
		return error_from_errno(errno,
					"cannot create perf buffers of %s (see --buffer-size and "
					"ulimit -l)",
					format_size(core->buffer_size).text);
	for (size_t index = 0; index < perf_buffer__buffer_cnt(transport->perf_buffers); index++)
		TRY(poller_add(poller, perf_buffer__buffer_fd(transport->perf_buffers, index)));
	return NULL;
}

struct error *transport_create(const struct core *core, struct poller *poller,
			       record_handler *handler, void *context, struct transport **transport)
{
	TRY_ALLOCATE(*transport, 1);
	**transport = (struct transport){ .handler = handler, .context = context };
	if (!core->settings.ring_size)
		return open_perf_buffers(*transport, core, poller);

	(*transport)->ring = ring_buffer__new(core->ring, take_from_ring, *transport, NULL);
	if (!(*transport)->ring)
		return error_from_errno(errno, "cannot map the ring buffer");
	return poller_add(poller, core->ring);
}

void transport_destroy(struct transport *transport)
{
	if (!transport)
		return;
	ring_buffer__free(transport->ring);
	perf_buffer__free(transport->perf_buffers);
	buffer_deinit(&transport->aligned);
	free(transport);
}

struct error *transport_drain(struct transport *transport, uint64_t *read_up_to)
{
	/* A perf buffer is read only as far as it was filled when its turn came. */
	transport->records = 0;
	if (transport->perf_buffers)
		perf_buffer__consume(transport->perf_buffers);
	else if (ring_buffer__consume(transport->ring) < 0)
		*read_up_to = MIN(*read_up_to, transport->last_time);
	return transport->error ? TAKE(transport->error) : buffer_check(&transport->aligned);
}
