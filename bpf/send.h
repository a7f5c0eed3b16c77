/* Sends records to the recorder over either transport, and counts those that find no room. */
#pragma once

#include "bpf/ring_guard.h"
#include "bpf/tasks.h"

static __always_inline void count_loss(enum wire_source source, __u64 events)
{
	struct wire_totals *shared = totals();
	if (!shared)
		return;
	shared->losses[source].last_time = bpf_ktime_get_ns();
	__sync_fetch_and_add(&shared->losses[source].count, events);
}

/* Stamps the header with the time and the current thread. */
static __always_inline void fill_header(struct wire_header *header, enum wire_source source,
					__u8 kind)
{
	struct task_struct *task = current_task();
	*header = (struct wire_header){
		.time = bpf_ktime_get_ns(),
		.pid = task_pid(task),
		.tid = task_tid(task),
		.source = source,
		.kind = kind,
	};
	bpf_get_current_comm(header->thread_name, sizeof(header->thread_name));
}

/* A wake-up costs microseconds, so one comes only if urgent or at each sixteenth of the ring. */
static __always_inline long send_to_ring(void *record, __u64 size, bool urgent)
{
	__u64 step = settings.ring_size / 16;
	__u64 waiting = bpf_ringbuf_query(&reel_ring, BPF_RB_AVAIL_DATA);
	bool wake = urgent || (waiting & (step - 1)) + size + BPF_RINGBUF_HDR_SZ >= step;
	return guarded_ring_output(record, size, wake ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline bool send_record(void *context, void *record, __u64 size, bool urgent)
{
	long failure = LEGACY || settings.ring_size
			       ? send_to_ring(record, size, urgent)
			       : bpf_perf_event_output(context, &reel_perf, BPF_F_CURRENT_CPU,
						       record, size);
	if (!failure)
		return true;
	struct wire_totals *shared = totals();
	if (shared)
		shared->overflowed = true;
	return false;
}
