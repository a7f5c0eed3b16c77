#include "analyzer/symbols/locate/worker.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "common/cursor.h"
#include "common/units.h"

/*
 * Intact DWARF needs a small part of these limits. They count processor time, not wall time, so a
 * loaded machine or a slow disk never costs detail.
 */
#define BASE_SECONDS 3
#define INPUT_PER_SECOND (256 * KIB)
#define BASE_MEMORY GIB
#define MEMORY_PER_INPUT_BYTE 64

/* The pipe carries packets: a kind, a size of eight bytes, and that many bytes. */
enum packet_kind { PACKET_ANSWER, PACKET_FAILURE, PACKET_DONE };

/* This is set only in a worker, which runs one job and exits. */
static struct {
	FILE *pipe;
	bool confined;
	uint64_t seconds_before;
	uint64_t memory_before;
	uint64_t input_size;
} self;

static bool send_packet(enum packet_kind kind, const void *bytes, uint64_t size)
{
	uint64_t stored_size = htole64(size);
	return fputc(kind, self.pipe) != EOF &&
	       fwrite(&stored_size, sizeof(stored_size), 1, self.pipe) == 1 &&
	       (!size || fwrite(bytes, size, 1, self.pipe) == 1) && fflush(self.pipe) == 0;
}

struct error *worker_send(struct buffer *answer)
{
	TRY(buffer_check(answer));
	if (!send_packet(PACKET_ANSWER, answer->bytes, answer->size))
		return error_from_errno(errno, "cannot answer");
	answer->size = 0;
	return NULL;
}

static void set_limit(int resource, uint64_t value)
{
	struct rlimit limit;
	if (getrlimit(resource, &limit) != 0)
		return;
	limit.rlim_cur = MIN(value, limit.rlim_max);
	setrlimit(resource, &limit);
}

/* Returns 0 if the size is unknown. */
static uint64_t address_space_size(void)
{
	char pages[64];
	FILE *file AUTO_FCLOSE = fopen("/proc/self/statm", "re");
	if (!file || !fgets(pages, sizeof(pages), file))
		return 0;
	return strtoull(pages, NULL, 10) * sysconf(_SC_PAGESIZE);
}

static void silence(int descriptor)
{
	int nowhere AUTO_CLOSE = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nowhere >= 0 && descriptor != fileno(self.pipe))
		dup2(nowhere, descriptor);
}

void worker_confine(uint64_t size)
{
	if (!self.pipe)
		return;
	if (!self.confined) {
		struct rusage usage = { 0 };
		getrusage(RUSAGE_SELF, &usage);
		self.seconds_before = usage.ru_utime.tv_sec + usage.ru_stime.tv_sec;
		self.memory_before = address_space_size();
		self.confined = true;
		silence(STDERR_FILENO);
	}
	self.input_size += size;
	set_limit(RLIMIT_CPU,
		  self.seconds_before + BASE_SECONDS + self.input_size / INPUT_PER_SECOND);
	if (self.memory_before)
		set_limit(RLIMIT_AS, self.memory_before + BASE_MEMORY +
					     self.input_size * MEMORY_PER_INPUT_BYTE);
}

/* The worker leaves by _exit, so that the parent's buffers and exit handlers do not run twice. */
static _Noreturn void be_worker(int descriptor, worker_job *job, void *context)
{
	self.pipe = fdopen(descriptor, "w");
	if (!self.pipe)
		_exit(EXIT_FAILURE);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	set_limit(RLIMIT_CORE, 0);
	set_limit(RLIMIT_DATA, RLIM_INFINITY); /* worker_confine sets a limit to suit the input */
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGXCPU, SIG_DFL);
	silence(STDOUT_FILENO);

	struct buffer answer = { 0 };
	struct error *error = job(context, &answer);
	struct error *unsent = worker_send(&answer);
	if (error || unsent) {
		const char *message = error_message(error ?: unsent);
		send_packet(PACKET_FAILURE, message, strlen(message) + 1);
	} else {
		send_packet(PACKET_DONE, NULL, 0);
	}
	_exit(EXIT_SUCCESS);
}

/* Appends exactly `size` bytes, or nothing. */
static bool receive(FILE *pipe, uint64_t size, struct buffer *bytes)
{
	if (size &&
	    (!buffer_reserve(bytes, size) || fread(bytes->bytes + bytes->size, size, 1, pipe) != 1))
		return false;
	bytes->size += size;
	return true;
}

static struct error *receive_packets(FILE *pipe, struct buffer *answer, bool *done)
{
	int kind;
	uint64_t size;
	while ((kind = fgetc(pipe)) != EOF && fread(&size, sizeof(size), 1, pipe) == 1) {
		*done = kind == PACKET_DONE;
		struct buffer failure CLEANUP(buffer_deinit) = { 0 };
		if (*done ||
		    !receive(pipe, le64toh(size), kind == PACKET_ANSWER ? answer : &failure))
			break;
		struct cursor message = cursor_over(failure.bytes, failure.size);
		if (kind != PACKET_ANSWER)
			return error_create("%s", cursor_string(&message));
	}
	return buffer_check(answer);
}

struct error *worker_run(worker_job *job, void *context, struct buffer *answer)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return error_from_errno(errno, "cannot make a pipe");
	pid_t worker = fork();
	if (worker == 0) {
		close(ends[0]);
		be_worker(ends[1], job, context);
	}
	FILE *pipe = worker > 0 ? fdopen(ends[0], "r") : NULL;
	bool done = false;
	struct error *error = pipe ? NULL : error_from_errno(errno, "cannot start a process");
	close(ends[1]);
	if (pipe) {
		error = receive_packets(pipe, answer, &done);
		fclose(pipe);
	} else {
		close(ends[0]);
	}

	int status = 0;
	if (worker > 0)
		TEMP_FAILURE_RETRY(waitpid(worker, &status, 0));
	if (error || done)
		return error;
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGXCPU)
		return error_create("its reader took too long");
	return error_create("its reader crashed");
}
