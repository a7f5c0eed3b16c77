#include "recorder/agent/session.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

#include "common/units.h"
#include "recorder/agent/code.h"
#include "recorder/agent/next.h"
#include "recorder/agent/sampling.h"
#include "recorder/agent/writer.h"

struct session session;
struct own_state own;
_Thread_local struct thread self;

/* It points at the count of arguments. `environ` is not set until libc's constructor has run. */
extern void *__libc_stack_end;

static uint64_t revisions;

void *map_private_memory(size_t size)
{
	long memory = SYSTEM_CALL(mmap, 0, size, PROT_READ | PROT_WRITE,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	return memory < 0 ? NULL : (void *)memory;
}

const char *environment_value(char *const *environment, const char *name)
{
	size_t length = strlen(name);
	for (; environment && *environment; environment++) {
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			return *environment + length + 1;
	}
	return NULL;
}

uint64_t session_read_clock(void)
{
	struct timespec time;
	((__typeof__(clock_gettime) *)next[NEXT_CLOCK_GETTIME])(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec - session.clock_offset;
}

/* strtoll would tie the agent to the version of glibc that it was built with. */
static int64_t read_decimal(const char **text)
{
	*text += strcspn(*text, "-0123456789");
	bool negative = **text == '-';
	int64_t value = 0;
	for (*text += negative; **text >= '0' && **text <= '9'; ++*text)
		value = value * 10 + (**text - '0');
	return negative ? -value : value;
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

static bool read_settings(const char *text)
{
	if (!text || strlen(text) + sizeof(PRELOAD_VARIABLE "=") > sizeof(session.variable))
		return false;
	stpcpy(stpcpy(session.variable, PRELOAD_VARIABLE "="), text);
	uint64_t values[PRELOAD_SETTING_COUNT];
	for (size_t index = 0; index < PRELOAD_SETTING_COUNT; index++) {
		if (!read_hexadecimal(&text, ',', &values[index]))
			return false;
	}
	memcpy(&session.settings, values, sizeof(values));
	uint64_t words = session.settings.large_ring_words;
	return session.settings.version == PRELOAD_VERSION && words >= SMALL_RING_WORDS &&
	       words <= GIB && !(words & (words - 1));
}

/* Returns a descriptor, or a negative number. */
static long connect_to_recorder(void)
{
	struct sockaddr_un address;
	socklen_t size = preload_address(session.settings.socket, &address);
	long channel = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (channel < 0)
		return channel;

	/*
	 * Once the recorder has gone, another user could take its address. A user namespace shows
	 * the recorder's uid as the process's own, or as nobody's along with no pid.
	 */
	struct ucred peer = { 0 };
	socklen_t peer_size = sizeof(peer);
	if (SYSTEM_CALL(connect, channel, &address, size) == 0 &&
	    SYSTEM_CALL(getsockopt, channel, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
	    (peer.uid == session.settings.recorder_uid || peer.uid == SYSTEM_CALL(geteuid) ||
	     (peer.uid == UINT16_MAX - 1 && SYSTEM_CALL(geteuid) != 0 && !peer.pid) ||
	     peer.uid == 0))
		return channel;
	SYSTEM_CALL(close, channel);
	return -1;
}

bool session_is_reachable(void)
{
	long channel = connect_to_recorder();
	return channel >= 0 && SYSTEM_CALL(close, channel) == 0;
}

/* Maps new shared memory, in a child over its parent's. Returns a descriptor or a negated errno. */
static long create_memory(void)
{
	size_t size = preload_memory_size(&session.settings);
	struct rlimit limit = { 0 };
	SYSTEM_CALL(getrlimit, RLIMIT_FSIZE, &limit);
	if (limit.rlim_max < size)
		return -EFBIG;
	long file = SYSTEM_CALL(memfd_create, "reel-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (file < 0)
		return file;

	/* RLIMIT_FSIZE applies to a memory file too, and exceeding it raises SIGXFSZ. */
	if (limit.rlim_cur < size)
		SYSTEM_CALL(setrlimit, RLIMIT_FSIZE, (&(struct rlimit){ size, limit.rlim_max }));
	long result = SYSTEM_CALL(ftruncate, file, size);
	if (limit.rlim_cur < size)
		SYSTEM_CALL(setrlimit, RLIMIT_FSIZE, &limit);
	result = result ?: SYSTEM_CALL(fcntl, file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
	result = result
			 ?: SYSTEM_CALL(mmap, session.memory, size, PROT_READ | PROT_WRITE,
					MAP_SHARED | (session.memory ? MAP_FIXED : 0), file);
	if (result < 0) {
		SYSTEM_CALL(close, file);
		return result;
	}
	session.memory = (void *)result;
	SYSTEM_CALL(madvise, result, size, MADV_DONTDUMP);
	return file;
}

static bool greet(long channel, struct preload_greeting *greeting, int file)
{
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(file))] = { 0 };
	struct iovec part = { greeting, sizeof(*greeting) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (file >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		struct cmsghdr *rights = (struct cmsghdr *)control;
		*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(file)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &file, sizeof(file));
	}
	return SYSTEM_CALL(sendmsg, channel, &message, MSG_NOSIGNAL) > 0;
}

static char *const *program_arguments(void)
{
	return (char *const *)__libc_stack_end + 1;
}

/* The recorder wakes at the greeting, and must find by then which files to open. */
static void describe_image(bool forked)
{
	struct writer *writer = writer_open();
	if (!writer)
		return;
	if (!forked) {
		size_t size = 0;
		for (char *const *argument = program_arguments(); *argument; argument++) {
			size_t length = MIN(strlen(*argument) + 1, PRELOAD_MAX_TEXT - size);
			memcpy(writer->text + size, *argument, length);
			size += length;
		}
		writer_put_bytes(writer, RECORD_ARGUMENTS, 0, writer->text, size);
		code_report_all(writer);
	}
	writer_close();
}

static bool join(void)
{
	long channel = session.confined ? -1 : connect_to_recorder();
	if (channel < 0) {
		session_report_unseen(session.confined ? OBSTACLE_SECCOMP : OBSTACLE_NO_SOCKET,
				      "a forked child");
		return false;
	}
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

	long file = create_memory();
	if (file >= 0) {
		session.active = true;
		STORE(own.revision, ADD(revisions, 1));
		describe_image(greeting.parent_key);
	} else {
		greeting.failure = -file;
	}
	bool joined = greet(channel, &greeting, file) && file >= 0;
	SYSTEM_CALL(close, channel);
	if (file >= 0)
		SYSTEM_CALL(close, file);
	return joined;
}

void session_stop(void)
{
	session.active = false;
	/* Against this interval nearly every draw rejects, so calls take the fast path. */
	session.fast_path_interval = UINT64_MAX;
	session.skips_frees = true;
	STORE(own.revision, ADD(revisions, 1));
}

void session_refresh_threads(void)
{
	if (session_follow_fork())
		STORE(own.revision, ADD(revisions, 1));
}

bool session_follow_fork(void)
{
	if (session.active && !LOAD(own.revision) && REPLACE(own.joining, 0, 1)) {
		uint8_t state = self.state;
		self.state = THREAD_OUTSIDE;
		self.random = 0;
		code_forget_loaded_later();
		if (LOAD(session.memory->closed) || !join())
			session_stop();
		self.state = state;
	}
	while (session.active && !LOAD(own.revision))
		relax();
	return session.active;
}

static bool prepare(void)
{
	char *const *environment = program_arguments();
	while (*environment++)
		continue;
	struct dl_find_object library;
	if (!read_settings(environment_value(environment, PRELOAD_VARIABLE)) ||
	    _dl_find_object(&session, &library) != 0)
		return false;
	session.library = library.dlfo_link_map->l_name;

	struct rlimit stack = { 0 };
	SYSTEM_CALL(getrlimit, RLIMIT_STACK, &stack);
	session.main_stack_size = MIN(stack.rlim_cur, GIB);
	return SYSTEM_CALL(madvise, &own, sizeof(own), MADV_WIPEONFORK) == 0 && writers_init();
}

void session_start(void)
{
	if (session.started)
		return;
	session.started = true;
	int saved = errno;
	next_look_up();
	if (prepare() && join()) {
		sampling_init();
		/* Other allocators make nested calls, which only the slow path recognises. */
		if (next_is_glibc())
			session.fast_path_interval = session.settings.sample_interval;
		session.skips_frees = session.fast_path_interval;
	} else {
		session_stop();
	}
	errno = saved;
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

void session_count_loss(void)
{
	if (session.active)
		ADD(session.memory->lost, 1);
}
