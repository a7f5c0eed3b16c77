#include "recorder/sources/scan/capture.h"

#include <errno.h>
#include <pthread.h>

#include "common/units.h"
#include "recorder/sources/scan/frames.h"
#include "recorder/system/clock.h"
#include "recorder/system/free_memory.h"
#include "recorder/system/path_text.h"
#include "recorder/targets/ptrace/freeze.h"
#include "recorder/targets/ptrace/memory.h"

/* What a pause is expected to take. The copy is given up if it reaches the limit all the same. */
#define PAUSE_PER_GIB (250 * MILLISECOND)
#define PAUSE_PER_GIB_OF_ADDRESSES MILLISECOND
#define PAUSE_PER_THREAD (50 * MICROSECOND)

#define LONGEST_NUDGING (10 * MILLISECOND)

/* The agent's frames below the one in which it waits are no larger. */
#define AGENT_STACK (4 * KIB)

static uint64_t expected_pause(struct snapshot_cost cost, uint64_t threads)
{
	return cost.bytes / KIB * PAUSE_PER_GIB / MIB +
	       cost.address_space / GIB * PAUSE_PER_GIB_OF_ADDRESSES + threads * PAUSE_PER_THREAD;
}

static struct error *find_epoll_sets(struct subject *subject, uint32_t tid)
{
	static const char wanted[] = "anon_inode:[eventpoll]";

	DIR *folder AUTO(closedir) = opendir(path_printf("/proc/%u/fd", tid).text);
	subject->epoll_sets.count = 0;
	for (struct dirent *entry; folder && (entry = readdir(folder));) {
		char target[sizeof(wanted) + 1] = "";
		if (readlinkat(dirfd(folder), entry->d_name, target, sizeof(wanted)) > 0 &&
		    strcmp(target, wanted) == 0)
			TRY(VECTOR_PUSH(&subject->epoll_sets, strtoul(entry->d_name, NULL, 10)));
	}
	return NULL;
}

/* An exec may go unseen for a while, and the old program's blocks would all look lost in the new.
 */
static struct error *check_program(const struct subject *subject, const memory_map *map)
{
	const struct area *area = memory_map_find(map, subject->vdso);
	return !subject->vdso || (area && area->start == subject->vdso &&
				  strcmp(area->name, "[vdso]") == 0)
		       ? NULL
		       : error_of_kind(ESRCH, "it has gone on to another program");
}

/* The memory is touched under a lock, or two scans could each count on the same. */
static struct error *reserve_memory(struct snapshot *snapshot, uint64_t bytes)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	/* The process may grow until it is stopped, and the analysis takes about half as much. */
	uint64_t reserve = bytes + bytes / 64;
	pthread_mutex_lock(&lock);
	struct error *error =
		check_free_memory(reserve + bytes / 2) ?: snapshot_reserve(snapshot, reserve);
	pthread_mutex_unlock(&lock);
	return error;
}

struct error *capture_prepare(struct subject *subject, uint32_t tid, uint64_t max_pause)
{
	TRY(memory_map_read(tid, "smaps", &subject->smaps));
	TRY(check_program(subject, &subject->smaps));
	if (memory_is_borrowed(subject->pid))
		return error_of_kind(ESRCH, "it has no memory of its own");
	struct snapshot_cost cost = snapshot_estimate(&subject->smaps);
	uint64_t threads = 1;
	procfs_status_number(tid, "Threads", &threads);
	uint64_t pause = expected_pause(cost, threads);
	if (pause > max_pause)
		return error_create(
			"copying its %s, out of %s of addresses, would stop it for about "
			"%s: raise --max-pause, which is %s",
			format_size(cost.bytes).text, format_size(cost.address_space).text,
			format_duration(pause).text, format_duration(max_pause).text);
	subject->is_fork = procfs_is_fork_without_exec(subject->pid);
	TRY(find_epoll_sets(subject, tid));
	return reserve_memory(&subject->snapshot, cost.bytes);
}

/* An event loop may leave its only pointer to a connection with the kernel. */
static struct error *read_epoll_set(struct subject *subject, uint32_t tid, uint32_t descriptor)
{
	FILE *file AUTO_FCLOSE =
		fopen(path_printf("/proc/%u/fdinfo/%u", tid, descriptor).text, "re");
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		const char *data = strstr(line, " data:");
		if (data)
			TRY(VECTOR_PUSH(&subject->kernel_words,
					strtoull(data + strlen(" data:"), NULL, 16)));
	}
	return NULL;
}

struct stop_of_process {
	const struct capture *capture;
	struct subject *subject;
	int memory;
	struct freeze freeze;
};

static void stop_deinit(struct stop_of_process *stop)
{
	freeze_deinit(&stop->freeze);
	close_if_open(&stop->memory);
}

static bool is_leaving(const struct capture *capture, const struct frozen_thread *thread)
{
	return thread->stop == STOP_BEFORE_EXIT ||
	       capture->leaving_frame - registers_sp(&thread->registers) < AGENT_STACK;
}

/* A thread that waits for an allocator's lock has not begun to change anything. */
static bool is_at_rest(const struct stop_of_process *stop, const struct frozen_thread *thread)
{
	const struct scan_module *module =
		scan_modules_find(&stop->subject->modules, registers_ip(&thread->registers));
	return registers_are_waiting(&thread->registers) && !(module && module->role == ROLE_AGENT);
}

static enum allocator_use find_allocator(const struct stop_of_process *stop,
					 const struct frozen_thread *thread)
{
	return is_at_rest(stop, thread) ? ALLOCATOR_UNUSED
					: frames_find_allocator(&stop->subject->modules,
								stop->memory, &thread->registers,
								is_leaving(stop->capture, thread));
}

/* A walk finds the blocks that the agent has yet to record, but only in glibc's heap. */
static bool is_ill_placed(void *context, const struct frozen_thread *thread)
{
	const struct stop_of_process *stop = context;
	enum allocator_use least =
		stop->subject->modules.other_allocator ? ALLOCATOR_IN_AGENT : ALLOCATOR_IN_CALL;
	return !is_leaving(stop->capture, thread) && find_allocator(stop, thread) >= least;
}

static struct error *add_thread(const struct stop_of_process *stop,
				const struct frozen_thread *frozen)
{
	enum { GENERAL = sizeof(struct registers) / sizeof(uint64_t), VECTORS = 1152 };

	struct subject *subject = stop->subject;
	enum allocator_use use = find_allocator(stop, frozen);
	if (use >= ALLOCATOR_IN_CALL && stop->capture->may_give_way &&
	    frozen->stop == STOP_INTERRUPTED && !is_leaving(stop->capture, frozen))
		return error_of_kind(EAGAIN, "its thread %u stays in the allocator", frozen->tid);
	subject->is_in_allocator |= use >= ALLOCATOR_IN_CALL;
	subject->is_in_realloc |= use == ALLOCATOR_IN_REALLOC;

	uint64_t words[GENERAL + VECTORS];
	memcpy(words, &frozen->registers, sizeof(frozen->registers));
	size_t count = GENERAL + registers_get_vectors(frozen->tid, words + GENERAL, VECTORS);
	TRY(VECTOR_EXTEND(&subject->threads, subject->threads.count + 1));
	struct subject_thread *thread = &subject->threads.items[subject->threads.count - 1];
	thread->tid = frozen->tid;
	thread->is_leaving = is_leaving(stop->capture, frozen);
	thread->may_be_in_call =
		thread->is_leaving ? use != ALLOCATOR_UNUSED : !is_at_rest(stop, frozen);
	for (size_t index = 0; index < count; index++) {
		if (words[index])
			TRY(VECTOR_PUSH(&thread->registers, words[index]));
	}
	return NULL;
}

static struct error *copy_process(struct stop_of_process *stop, uint64_t stopped_at)
{
	struct subject *subject = stop->subject;
	uint64_t max_pause = stop->capture->max_pause;
	if (memory_is_gone(stop->memory))
		return error_of_kind(ESRCH, "it has gone on to another program");
	VECTOR_FOR_EACH(thread, &stop->freeze.threads)
		TRY(add_thread(stop, thread));
	uint32_t tid = stop->freeze.threads.items[0].tid;
	VECTOR_FOR_EACH(descriptor, &subject->epoll_sets)
		TRY(read_epoll_set(subject, tid, *descriptor));
	struct error *error AUTO_ERROR =
		snapshot_take(&subject->snapshot, tid, stopped_at + max_pause);
	if (error && error_number(error) == ETIMEDOUT)
		return error_create("its copy was given up after %s: raise --max-pause",
				    format_duration(max_pause).text);
	return TAKE(error) ?: check_program(subject, &subject->snapshot.map);
}

struct error *capture_take(struct capture *capture, struct subject *subject)
{
	subject_forget_moment(subject);
	struct stop_of_process stop CLEANUP(stop_deinit) = {
		capture, subject, .memory = memory_open(procfs_running_thread(subject->pid))
	};
	if (stop.memory < 0)
		return error_from_errno(errno == ENOENT ? ESRCH : errno,
					"its memory cannot be read");
	uint64_t stopped_at = clock_now();
	TRY(capture->is_seized ? freeze_init_seized(&stop.freeze, capture->tracer, subject->pid)
			       : freeze_init(&stop.freeze, capture->tracer, subject->pid, 0));
	TRY(freeze_nudge(&stop.freeze, is_ill_placed, &stop,
			 clock_now() + MIN(LONGEST_NUDGING, capture->max_pause / 4)));
	uint64_t still_from = clock_now();
	TRY(copy_process(&stop, stopped_at));
	/* The agent's stamps become times only roughly, so the moment keeps clear of both ends. */
	capture->moment = (still_from + clock_now()) / 2;
	VECTOR(struct frozen_thread) threads CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(thread, &stop.freeze.threads)
		TRY(VECTOR_PUSH(&threads, *thread));
	freeze_deinit(&stop.freeze);
	capture->pause = clock_now() - stopped_at;

	subject->unreadable_bytes = subject->snapshot.unreadable_bytes +
				    snapshot_estimate(&subject->smaps).unreadable_bytes;
	for (size_t index = 0; index < threads.count; index++) {
		struct subject_thread *thread = &subject->threads.items[index];
		procfs_read_name(threads.items[index].tid, thread->name, sizeof(thread->name));
		TRY(frames_describe(subject, &threads.items[index].registers, thread));
	}
	return NULL;
}
