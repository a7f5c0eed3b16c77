#include "recorder/targets/watcher.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "common/units.h"
#include "recorder/kernel/perf_event.h"
#include "recorder/system/clock.h"
#include "recorder/system/descriptors.h"

#define RING_SIZE (512 * KIB)

struct change {
	uint64_t time;
	size_t offset; /* of the record, in `records` */
};

struct watcher {
	struct processes *processes;
	struct watcher_hooks hooks;
	VECTOR(struct perf_ring) rings; /* one for each CPU that is online */
	descriptor_vector events;
	struct buffer records;
	VECTOR(struct change) changes;
	uint64_t time; /* up to which changes are reported */
	bool whole_machine;
};

static struct perf_event_attr side_band_attributes(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = true,
		.use_clockid = true,
		.clockid = CLOCK_MONOTONIC,
		.exclude_kernel = true,
		.exclude_hv = true,
		.watermark = true,
		.wakeup_watermark = 1,
	};
}

struct error *watcher_create(struct processes *processes, struct poller *poller,
			     struct watcher_hooks hooks, struct watcher **watcher)
{
	TRY_ALLOCATE(*watcher, 1);
	struct watcher *created = *watcher;
	*created = (struct watcher){ .processes = processes, .hooks = hooks, .time = clock_now() };

	/* The rings belong to silent events on the recorder itself, which outlives every target. */
	cpu_vector cpus CLEANUP(vector_deinit) = { 0 };
	TRY(list_online_cpus(&cpus));
	TRY(VECTOR_RESERVE(&created->rings, cpus.count));
	VECTOR_FOR_EACH(cpu, &cpus) {
		struct perf_event_attr attributes = side_band_attributes();
		struct perf_ring *ring = &created->rings.items[created->rings.count];
		TRY(perf_ring_init(ring, &attributes, *cpu, RING_SIZE));
		created->rings.count++;
		TRY(poller_add(poller, ring->descriptor));
	}
	return NULL;
}

void watcher_destroy(struct watcher *watcher)
{
	if (!watcher)
		return;
	descriptors_close(&watcher->events);
	VECTOR_FOR_EACH(ring, &watcher->rings)
		perf_ring_deinit(ring);
	vector_deinit(&watcher->rings);
	vector_deinit(&watcher->changes);
	buffer_deinit(&watcher->records);
	free(watcher);
}

/* A tid of -1 watches every thread on the machine. */
static struct error *watch_thread(struct watcher *watcher, int tid, bool from_exec)
{
	VECTOR_FOR_EACH(ring, &watcher->rings) {
		struct perf_event_attr attributes = side_band_attributes();
		attributes.inherit = attributes.task = true;
		attributes.mmap = attributes.mmap2 = attributes.comm = attributes.comm_exec = true;
		attributes.disabled = attributes.enable_on_exec = from_exec;

		int event AUTO_CLOSE = perf_event_open(&attributes, tid, ring->cpu, 0);
		if (event < 0 && errno == ESRCH)
			return NULL;
		if (event < 0 || ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0)
			return tid < 0 ? error_from_errno(errno, "cannot watch all processes")
				       : error_from_errno(errno, "cannot watch thread %d", tid);
		TRY(VECTOR_PUSH(&watcher->events, take_descriptor(&event)));
	}
	return NULL;
}

struct error *watcher_add_machine(struct watcher *watcher)
{
	watcher->whole_machine = true;
	return watch_thread(watcher, -1, false);
}

struct error *watcher_add(struct watcher *watcher, uint32_t pid, bool from_exec)
{
	/*
	 * A thread that starts meanwhile may or may not inherit a watch. Watching it twice only
	 * repeats its records, but a process that keeps starting threads must not hold this up.
	 */
	enum { MAX_ROUNDS = 4 };

	struct map watched CLEANUP(map_deinit) = { 0 };
	for (size_t round = 0, before = 1; round < MAX_ROUNDS && before != watched.count; round++) {
		before = watched.count;
		tid_vector tids CLEANUP(vector_deinit) = { 0 };
		TRY(procfs_list_threads(pid, &tids));
		VECTOR_FOR_EACH(tid, &tids) {
			if (map_find(&watched, *tid))
				continue;
			TRY(map_set(&watched, *tid, 0));
			TRY(watch_thread(watcher, *tid, from_exec));
		}
	}
	return NULL;
}

/* An exec that changes privileges ends every perf event on the process, and reports an exit. */
static struct error *resume_after_exec(struct watcher *watcher, uint32_t pid, uint64_t time)
{
	char name[16];
	procfs_read_name(pid, name, sizeof(name));
	struct processes *processes = watcher->processes;
	TRY(processes_exec(processes, pid, name, true, time));
	struct process *process = processes_find_running(processes, pid);
	struct error *error AUTO_ERROR =
		watcher->whole_machine ? NULL : watcher_add(watcher, pid, false);
	bool watched = !error;
	error = error ?: processes_rescan(processes, process, time);
	if (!error)
		return NULL;
	bool gone = procfs_is_exiting(pid);
	if (!gone) {
		error = error_wrap(error,
				   "process %u changed its privileges, and following it "
				   "takes root or CAP_SYS_PTRACE",
				   pid);
		TRY(pipeline_warn(processes->pipeline, SOURCE_ALL, process->main_thread, "%s",
				  error_message(error)));
	}
	return gone || !watched ? processes_exit(processes, pid, clock_now()) : NULL;
}

static struct error *report_task(struct watcher *watcher, bool exited, struct cursor record,
				 uint64_t time)
{
	uint32_t pid = cursor_unsigned(&record, 4);
	uint32_t parent_pid = cursor_unsigned(&record, 4);
	uint32_t tid = cursor_unsigned(&record, 4);
	struct processes *processes = watcher->processes;
	if (!exited && pid == tid && watcher->whole_machine)
		TRY(watcher->hooks.adopt(watcher->hooks.context, parent_pid, time, false));
	const struct process *parent = processes_find_running(processes, parent_pid);
	if (!exited)
		return pid == tid ? processes_fork(processes, parent, pid, time)
				  : processes_start_thread(processes, pid, tid);

	const struct process *process = processes_find_running(processes, pid);
	if (process && process->running_threads.count == 1 &&
	    map_find(&process->running_threads, tid) && !procfs_is_exiting(pid))
		return resume_after_exec(watcher, pid, time);
	return processes_end_thread(processes, pid, tid, time);
}

static struct error *report_mapping(struct watcher *watcher, struct cursor record, uint64_t time)
{
	uint32_t pid = cursor_unsigned(&record, 4);
	cursor_slice(&record, 4); /* the tid */
	struct code_region code = { 0 };
	code.start = cursor_unsigned(&record, 8);
	code.size = cursor_unsigned(&record, 8);
	code.file_offset = cursor_unsigned(&record, 8);
	cursor_slice(&record, 8); /* the device */
	code.inode = cursor_unsigned(&record, 8);
	cursor_slice(&record, 16); /* the inode's generation, the protection and the flags */
	code.path = cursor_string(&record);
	return processes_map(watcher->processes, pid, &code, time);
}

static struct error *report_exec(struct watcher *watcher, struct cursor record, uint64_t time)
{
	uint32_t pid = cursor_unsigned(&record, 4);
	cursor_slice(&record, 4); /* the tid */
	if (watcher->whole_machine)
		TRY(watcher->hooks.adopt(watcher->hooks.context, pid, time, true));
	/* A thread that is watched twice reports its exec twice, with no mapping in between. */
	const struct process *process = processes_find_running(watcher->processes, pid);
	if (watcher->whole_machine ? !process : process && !process->space.regions.count)
		return NULL;
	return processes_exec(watcher->processes, pid, cursor_string(&record), false, time);
}

/* A ring overflowed, so what is known may be out of date. */
static struct error *resynchronize(struct watcher *watcher, uint64_t time)
{
	struct processes *processes = watcher->processes;
	MAP_FOR_EACH(entry, &processes->by_pid) {
		struct process *process = entry->pointer;
		struct error *error AUTO_ERROR =
			process_is_running(process)
				? processes_rescan(processes, process, watcher->time)
				: NULL;
		if (error)
			TRY(processes_exit(processes, process->pid, time));
	}
	TRY(watcher->hooks.recover(watcher->hooks.context, time));
	return pipeline_add_gap(processes->pipeline, SOURCE_ALL, EVERY_PROCESS, watcher->time, time,
				"processes changed faster than the recorder could follow");
}

static struct error *report(struct watcher *watcher, const struct change *change)
{
	struct perf_event_header header;
	const uint8_t *bytes = watcher->records.bytes + change->offset;
	memcpy(&header, bytes, sizeof(header));
	struct cursor record = cursor_over(bytes + sizeof(header), header.size - sizeof(header));
	/* Every record starts with a pid, which is 0 outside the recorder's pid namespace. */
	struct cursor pid = record;
	if (!cursor_unsigned(&pid, 4))
		return NULL;
	switch (header.type) {
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return report_task(watcher, header.type == PERF_RECORD_EXIT, record, change->time);
	case PERF_RECORD_MMAP2:
		return report_mapping(watcher, record, change->time);
	case PERF_RECORD_COMM:
		return header.misc & PERF_RECORD_MISC_COMM_EXEC
			       ? report_exec(watcher, record, change->time)
			       : NULL;
	default:
		return NULL;
	}
}

static int compare_changes(const void *left_pointer, const void *right_pointer)
{
	const struct change *left = left_pointer;
	const struct change *right = right_pointer;
	return COMPARE(left->time, right->time) ?: COMPARE(left->offset, right->offset);
}

/* Takes a ring's records up to `until`. Each ends with its time. */
static struct error *collect(struct watcher *watcher, struct perf_ring *ring, uint64_t until)
{
	struct buffer *records = &watcher->records;
	for (size_t start = records->size; perf_ring_peek(ring, records); start = records->size) {
		struct change change = { .offset = start };
		memcpy(&change.time, records->bytes + records->size - 8, 8);
		if (change.time > until)
			break;
		TRY(VECTOR_PUSH(&watcher->changes, change));
		perf_ring_skip(ring, records->size - start);
	}
	return buffer_check(records);
}

struct error *watcher_catch_up(struct watcher *watcher, uint64_t time)
{
	if (!watcher || time <= watcher->time)
		return NULL;

	/*
	 * The cause of a record, such as the fork before an exec, was in its ring before that
	 * record was stamped. Stopping at a time that is read before the rings therefore never
	 * takes an effect without its cause.
	 */
	uint64_t now = clock_now();
	bool overflowed = false;
	watcher->records.size = 0;
	watcher->changes.count = 0;
	VECTOR_FOR_EACH(ring, &watcher->rings) {
		overflowed |= perf_ring_is_full(ring);
		TRY(collect(watcher, ring, now));
	}
	VECTOR_SORT(&watcher->changes, compare_changes);
	VECTOR_FOR_EACH(change, &watcher->changes)
		TRY(report(watcher, change));
	if (overflowed)
		TRY(resynchronize(watcher, now));
	watcher->time = now;
	return NULL;
}
