/* What the counting programs and the recorder exchange. */
#pragma once

#include "bpf/early_exit_wire.h"

/*
 * A record is put together on the programs' small stack, which sets this limit. Each CPU has a row
 * of perf events: the counters, and then one that fails to read once the CPU has been offline.
 */
enum { WIRE_MAX_COUNTERS = 10, WIRE_EVENTS_PER_CPU = WIRE_MAX_COUNTERS + 1 };

struct counting_settings {
	__u32 counter_count;
	__u32 reads_times; /* the kernel allows bpf_perf_event_read_value */
	__u32 function; /* the kernel function that this copy of the programs is attached to */
};

/* A user probe's BPF cookie. One instruction can be both the entry and an exit. */
union counting_cookie {
	__u64 bits;
	struct {
		__u64 generation : 16; /* it counts only while this is its process's generation */
		__u64 function : 16;
		__u64 enters : 1;
		__u64 exits : 1;
		__u64 restarts : 1; /* a jump within the call can lead to the entry again */
		__u64 early_exit : EARLY_EXIT_BITS; /* 0 unless it stands before a return */
	};
};

_Static_assert(sizeof(union counting_cookie) == sizeof(__u64), "a cookie is one word");

enum counting_record_kind { COUNTING_ENTRY, COUNTING_EXIT };

/* A snapshot. It is sent only as far as the readings that are in use. */
struct counting_record {
	struct wire_header header;
	__u32 call;
	__u16 function;
	__u16 absent; /* a bit for each reading */
	struct wire_reading {
		__u64 value;
		__u64 enabled;
		__u64 running;
	} readings[WIRE_MAX_COUNTERS];
};

_Static_assert(WIRE_MAX_COUNTERS <= 16, "`absent` has a bit for each reading");
