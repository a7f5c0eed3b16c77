#include "recorder/agent/engine/session.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "common/units.h"
#include "recorder/agent/engine/code.h"
#include "recorder/agent/engine/code_reports.h"
#include "recorder/agent/engine/number_text.h"
#include "recorder/agent/engine/sampling.h"
#include "recorder/agent/engine/spare_stack.h"
#include "recorder/agent/engine/writer.h"

struct session session = { .single_threaded = "" };
struct own_state own;

static uint64_t revisions;

static size_t room_for_mark(void)
{
	return session.settings.scans ? page_size() : 0;
}

void *map_private_memory(size_t size)
{
	size += room_for_mark();
	long memory = SYSTEM_CALL(mmap, 0, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (memory < 0)
		return NULL;
	session_note_mapping((void *)memory, size);
	if (room_for_mark())
		*(struct private_mark *)memory =
			(struct private_mark){ PRIVATE_SEAL + memory, size };
	return (char *)memory + room_for_mark();
}

void unmap_private_memory(void *memory, size_t size)
{
	SYSTEM_CALL(munmap, (char *)memory - room_for_mark(), size + room_for_mark());
}

uint64_t session_read_clock(void)
{
	struct timespec time;
	session.host.clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec - session.clock_offset;
}

/* The first line is "monotonic SECONDS NANOSECONDS". */
static uint64_t read_clock_offset(void)
{
	char text[80] = { 0 };
	long file = SYSTEM_CALL(openat, AT_FDCWD, "/proc/self/timens_offsets", O_CLOEXEC);
	if (file < 0)
		return 0;
	SYSTEM_CALL(read, file, text, sizeof(text) - 1);
	SYSTEM_CALL(close, file);
	const char *rest = text;
	uint64_t seconds = read_decimal(&rest);
	return seconds * SECOND + read_decimal(&rest);
}

/* The recorder wakes at the greeting, and must find by then which files to open. */
static void describe_image(struct thread *thread, bool forked)
{
	struct writer *writer = writer_open(thread);
	if (!writer)
		return;
	if (!forked && session.host.arguments) {
		size_t size = 0;
		for (char *const *argument = session.host.arguments; *argument; argument++) {
			size_t length = MIN(strlen(*argument) + 1, PRELOAD_MAX_TEXT - size);
			memcpy(writer->text + size, *argument, length);
			size += length;
		}
		writer_put_bytes(writer, RECORD_ARGUMENTS, 0, writer->text, size);
		code_report_all(writer);
	}
	writer_close(thread);
}

/* Returns 0 or a negated errno value. */
static long share_memory(struct thread *thread, const struct preload_greeting *greeting)
{
	struct delivery delivery;
	long failure = session.host.courier->prepare(&delivery);
	if (failure)
		return failure;
	session.active = true;
	STORE(own.revision, ADD(revisions, 1));
	describe_image(thread, greeting->parent_key);
	return session.host.courier->greet(&delivery, greeting);
}

static bool greet(struct thread *thread)
{
	if (!session.settings.counts_cycles)
		session.clock_offset = read_clock_offset();
	struct preload_greeting greeting;
	memset(&greeting, 0, sizeof(greeting));
	greeting.secret = session.settings.secret;
	greeting.parent_key = session.key;
	greeting.pid = session.pid = SYSTEM_CALL(getpid);
	greeting.parent_pid = SYSTEM_CALL(getppid);
	/* The time and the pid together tell this image from all others of the recording. */
	greeting.key = session.key = session_stamp() ^ (uint64_t)session.pid << 42;
	SYSTEM_CALL(prctl, PR_GET_NAME, greeting.name);
	greeting.failure = (int32_t)-share_memory(thread, &greeting);
	if (!greeting.failure)
		return true;

	/*
	 * A child that has no socket can still report in its parent's memory. It need not if the
	 * queue is full, since the recorder notices that.
	 */
	long failure = session.host.courier->excuse(&greeting);
	if (failure && failure != -EAGAIN)
		session_report_unseen(failure == -EMFILE || failure == -ENFILE
					      ? OBSTACLE_NO_DESCRIPTOR
					      : OBSTACLE_NO_SOCKET,
				      "a forked child");
	return false;
}

static bool join(struct thread *thread)
{
	if (session.confined) {
		session_report_unseen(OBSTACLE_SECCOMP, "a forked child");
		return false;
	}
	return greet(thread);
}

void session_stop(void)
{
	session.active = session.takes_short_path = false;
	/* Against this interval nearly every draw rejects, so calls take the fast path. */
	session.fast_path_interval = UINT64_MAX;
	session.skips_frees = 1;
	STORE(own.revision, ADD(revisions, 1));
}

void session_refresh_threads(struct thread *thread)
{
	if (session_follow_fork(thread))
		STORE(own.revision, ADD(revisions, 1));
}

/* Signals must be blocked: a handler that allocated would wait for the greeting without end. */
static void join_as_child(void *argument)
{
	struct thread *thread = argument;
	if (REPLACE(own.joining, 0, 1)) {
		uint8_t state = thread->state;
		thread->state = THREAD_OUTSIDE;
		thread->random = 0;
		code_forget_loaded_later();
		if (session_is_dismissed() || !join(thread))
			session_stop();
		thread->state = state;
	}
}

bool session_follow_fork(struct thread *thread)
{
	if (session.active && !LOAD(own.revision))
		run_on_spare_stack(join_as_child, thread);
	while (session.active && !LOAD(own.revision))
		relax();
	return session.active;
}

static void join_first(void *thread)
{
	if (SYSTEM_CALL(madvise, &own, sizeof(own), MADV_WIPEONFORK) == 0 && join(thread))
		sampling_init();
	else
		session_stop();
}

bool session_start(struct thread *thread, const struct preload_settings *settings,
		   const struct host *host)
{
	session = (struct session){ .confined = session.confined,
				    .single_threaded = host->single_threaded ?: "",
				    .host = *host,
				    .settings = *settings };
	memset(&own, 0, sizeof(own));
	code_forget_loaded_later();
	struct rlimit stack = { 0 };
	SYSTEM_CALL(getrlimit, RLIMIT_STACK, &stack);
	session.main_stack_size = MIN(stack.rlim_cur, GIB);
	run_on_spare_stack(join_first, thread);
	return session.active;
}

void session_report_unseen(enum obstacle obstacle, const char *program)
{
	struct preload_memory *memory = session.memory;
	for (size_t index = 0; memory && index < UNSEEN_SLOTS; index++) {
		struct preload_unseen *slot = &memory->unseen[index];
		if (!REPLACE(slot->obstacle, OBSTACLE_NONE, OBSTACLE_BEING_WRITTEN))
			continue;
		strncpy(slot->program, program, sizeof(slot->program) - 1);
		STORE(slot->obstacle, obstacle);
		break;
	}
	if (memory)
		ADD(memory->unseen_count, 1);
}

void session_count_loss(enum loss_cause cause)
{
	if (session.active)
		ADD(session.memory->lost[cause], 1);
}
