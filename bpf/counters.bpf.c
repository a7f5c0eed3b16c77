/*
 * Sends a snapshot of a thread's own counters at the entry and the exit of counted functions.
 *
 * Programs cannot read perf events that threads inherit, so the events count whole CPUs. A thread
 * has an offset for each: the CPU's reading is added to it when the thread stops running, and taken
 * off when it runs again. Offset plus reading then grows by only what the thread itself causes.
 *
 * That breaks where a CPU's events have stopped, or a kernel does not report a switch. The thread's
 * totals then start afresh, and the calls that were open get no readings at their exit.
 */
#include "bpf/counters_wire.h"
#include "bpf/generations.h"
#include "bpf/send.h"
#include "bpf/uprobe_detours.h"
#include "bpf/uprobe_programs.h"

enum { MAX_ERRNO = 4095, SNAPSHOT_ATTEMPTS = 3 };

const volatile struct counting_settings counting;

bool switched_on;
__u64 untraced_calls;
__u64 skipped_in_sending;

struct thread {
	struct wire_reading offsets[WIRE_MAX_COUNTERS];
	__u64 first_sp[2]; /* on the kernel's stack, and on the user's */
	__u64 switches; /* the kernel's count of the thread's switches, at the last one seen */
	__u32 fresh_starts;
	__u32 fresh_kernel_calls; /* open kernel calls entered since the last fresh start */
	bool spoiled[WIRE_MAX_COUNTERS]; /* some CPU had no room for the counter */
	bool stopped;
};

struct call_key {
	__u64 sp;
	__u32 tid; /* the kernel's own */
	__u16 generation;
	__u16 function;
};

struct open_call {
	__u64 entry; /* the address of its probe */
	__u64 return_address;
	__u64 fresh_starts; /* the thread's, at the entry */
};

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} cpu_events SEC(".maps");

/* The threads that have entered a counted function, by the address of their task. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 16);
	__type(key, __u64);
	__type(value, struct thread);
} threads SEC(".maps");

/* The map is LRU so that calls which a longjmp or an exception has left age out. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 1 << 16);
	__type(key, struct call_key);
	__type(value, struct open_call);
} open_user_calls SEC(".maps");

static const struct thread new_thread;

static __always_inline bool read_event(__u32 column, struct wire_reading *reading)
{
	__u32 index = bpf_get_smp_processor_id() * WIRE_EVENTS_PER_CPU + column;
	if (counting.reads_times)
		return bpf_perf_event_read_value(&cpu_events, index, (void *)reading,
						 sizeof(*reading)) == 0;
	*reading = (struct wire_reading){ .value = bpf_perf_event_read(&cpu_events, index) };
	return reading->value < (__u64)-MAX_ERRNO;
}

/* After its CPU has been offline, a counter stands still. Only the pinned sentinel then fails. */
static __always_inline bool cpu_counts(void)
{
	struct wire_reading unused;
	return read_event(WIRE_MAX_COUNTERS, &unused);
}

static __always_inline __u64 switches_of(const volatile struct task_struct *task)
{
	return KERNEL_FIELD(task, nvcsw) + KERNEL_FIELD(task, nivcsw);
}

static __always_inline void start_afresh(struct thread *thread)
{
	__builtin_memset(thread->offsets, 0, sizeof(thread->offsets));
	thread->fresh_starts++;
	thread->fresh_kernel_calls = 0;
}

/* By the tracepoint, the kernel has already added this switch to the stopping task's count. */
static __noinline void shift_offsets(struct task_struct *task, bool stops)
{
	__u64 key = (__u64)task;
	struct thread *thread = bpf_map_lookup_elem(&threads, &key);
	if (!thread)
		return;
	bool in_step = thread->stopped != stops && switches_of(task) == thread->switches + stops;
	thread->stopped = stops;
	thread->switches = switches_of(task);
	if (!in_step || !cpu_counts()) {
		start_afresh(thread);
		/* No reading was added, so a thread that stops here must start afresh again. */
		thread->stopped = false;
		return;
	}

	__s64 sign = stops ? 1 : -1;
	for (__u32 index = 0; index < counting.counter_count; index++) {
		struct wire_reading reading;
		if (!read_event(index, &reading))
			thread->spoiled[index] = true;
		thread->offsets[index].value += sign * reading.value;
		thread->offsets[index].enabled += sign * reading.enabled;
		thread->offsets[index].running += sign * reading.running;
	}
}

/* The second argument is the task that stops, and the third the one that runs. */
SEC("tp_btf/sched_switch")
int count_switch(const __u64 *arguments)
{
	shift_offsets((struct task_struct *)arguments[1], true);
	shift_offsets((struct task_struct *)arguments[2], false);
	return 0;
}

SEC("tp_btf/sched_process_free")
int count_task_end(const __u64 *arguments)
{
	__u64 task = arguments[0];
	if (bpf_map_lookup_elem(&threads, &task))
		bpf_map_delete_elem(&threads, &task);
	return 0;
}

/* Preemption moves the offsets, so the snapshot is taken again if the thread was switched. */
static __noinline void take_snapshot(struct thread *thread, struct counting_record *record)
{
	struct task_struct *task = current_task();
	record->absent = ~0;
	if (!counting.counter_count || !cpu_counts())
		return;
	for (int attempt = 0; attempt < SNAPSHOT_ATTEMPTS; attempt++) {
		__u64 before = switches_of(task);
		__u16 absent = 0;
		barrier();
		if ((thread->stopped || thread->switches != before) &&
		    switches_of(task) == before) {
			start_afresh(thread);
			thread->stopped = false;
			thread->switches = before;
		}
		for (__u32 index = 0; index < counting.counter_count; index++) {
			struct wire_reading *reading = &record->readings[index];
			if (!read_event(index, reading))
				thread->spoiled[index] = true;
			absent |= thread->spoiled[index] << index;
			reading->value += thread->offsets[index].value;
			reading->enabled += thread->offsets[index].enabled;
			reading->running += thread->offsets[index].running;
		}
		barrier();
		if (switches_of(task) == before) {
			record->absent = absent;
			return;
		}
	}
}

static __always_inline struct thread *current_thread(void)
{
	__u64 task = bpf_get_current_task();
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);
	if (thread)
		return thread;
	bpf_map_update_elem(&threads, &task, &new_thread, BPF_NOEXIST);
	return bpf_map_lookup_elem(&threads, &task);
}

/* Kernel calls nest, so counting them is enough. A user call may never return. */
static __always_inline bool spans_fresh_start(struct thread *thread, enum counting_record_kind kind,
					      struct open_call *user_call)
{
	if (user_call && kind == COUNTING_ENTRY)
		user_call->fresh_starts = thread->fresh_starts;
	if (user_call)
		return user_call->fresh_starts != thread->fresh_starts;
	if (kind == COUNTING_EXIT && !thread->fresh_kernel_calls)
		return true;
	thread->fresh_kernel_calls += kind == COUNTING_ENTRY ? 1 : -1;
	return false;
}

/* A call is numbered by its depth in the stack, which is the same at both ends. */
static __always_inline void send_snapshot(void *context, enum counting_record_kind kind,
					  __u16 function, __u64 sp, struct open_call *user_call)
{
	bool in_user_code = user_call;
	struct thread *thread = current_thread();
	if (!thread) {
		count_loss(WIRE_COUNTERS, 1);
		return;
	}
	if (!thread->first_sp[in_user_code])
		thread->first_sp[in_user_code] = sp;
	__u64 depth = (thread->first_sp[in_user_code] - sp) / sizeof(sp);
	struct counting_record record = { .call = depth, .function = function };

	/* The stamps enclose the readings, so a call's CPU time never exceeds its duration. */
	if (kind == COUNTING_ENTRY)
		fill_header(&record.header, WIRE_COUNTERS, kind);
	take_snapshot(thread, &record);
	if (spans_fresh_start(thread, kind, user_call))
		record.absent = ~0;
	if (kind == COUNTING_EXIT)
		fill_header(&record.header, WIRE_COUNTERS, kind);
	__u64 size = __builtin_offsetof(struct counting_record, readings) +
		     counting.counter_count * sizeof(record.readings[0]);
	if (!send_record(context, &record, size, false))
		count_loss(WIRE_COUNTERS, 1);
}

static __always_inline int on_kernel_probe(void *context, enum counting_record_kind kind, __u64 sp)
{
	if (!switched_on)
		return 0;
	/* A task outside the recorder's pid namespace has no tid to pair its snapshots by. */
	struct task_struct *task = current_task();
	if (!traced_process(task) || (KERNEL_FIELD(task, pid) && !task_tid(task)))
		untraced_calls += kind == COUNTING_ENTRY;
	else if (may_hold_ring_lock())
		__sync_fetch_and_add(&skipped_in_sending, 1);
	else
		send_snapshot(context, kind, counting.function, sp, 0);
	return 0;
}

/* An fentry trampoline keeps the arguments in its frame, so their address serves as a stack
 * pointer. */
PROGRAM("?fentry", count_fentry, void *context,
	on_kernel_probe(context, COUNTING_ENTRY, as_number(context)))
PROGRAM("?fexit", count_fexit, void *context,
	on_kernel_probe(context, COUNTING_EXIT, as_number(context)))
PROGRAM("?kprobe", count_kprobe, struct pt_regs *context,
	on_kernel_probe(context, COUNTING_ENTRY, STACK_POINTER(context)))
PROGRAM("?kretprobe", count_kretprobe, struct pt_regs *context,
	on_kernel_probe(context, COUNTING_EXIT, entry_sp_of_returned(STACK_POINTER(context))))

/*
 * The call that is open at this stack pointer, or NULL if the return address there is another
 * call's. A return probe, such as the heap's, may have swapped it for the trampoline's.
 */
static __always_inline const struct open_call *find_open_call(const struct call_key *key,
							      __u64 return_address)
{
	const struct open_call *call = bpf_map_lookup_elem(&open_user_calls, key);
	if (!call || call->return_address == return_address)
		return call;
	return return_address == uprobe_page() ? call : 0;
}

/*
 * A function that ends in a jump shares its exits with the one that it jumps to, so an exit counts
 * only for a call that is open.
 */
static __always_inline int on_user_probe(struct pt_regs *context)
{
	union counting_cookie cookie = { .bits = probe_cookie(context) };
	struct task_struct *task = current_task();
	if (!generation_counts(task, cookie.generation))
		return 0;

	union early_exit way = { .bits = cookie.early_exit };
	struct call_key key = { early_exit_entry_sp(context, way), KERNEL_FIELD(task, pid),
				cookie.generation, cookie.function };
	struct open_call call = { INSTRUCTION_POINTER(context), probed_return_address(context, way),
				  0 };
	const struct open_call *open = find_open_call(&key, call.return_address);
	bool jumped_here = open && (cookie.restarts || open->entry != call.entry);
	if (cookie.enters && !jumped_here) {
		send_snapshot(context, COUNTING_ENTRY, cookie.function, key.sp, &call);
		bpf_map_update_elem(&open_user_calls, &key, &call, BPF_ANY);
	} else if (open) {
		call = *open;
	} else {
		return 0;
	}
	if (cookie.exits) {
		send_snapshot(context, COUNTING_EXIT, cookie.function, key.sp, &call);
		bpf_map_delete_elem(&open_user_calls, &key);
	}
	return 0;
}

UPROBE_PROGRAMS(count_user, on_user_probe(context))
