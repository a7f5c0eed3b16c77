#include "recorder/agent/engine/patience.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "recorder/agent/engine/number_text.h"
#include "recorder/agent/engine/session.h"

/* A recorder that spins without end must not hang the target either, so excuses run out too. */
enum { MAX_NAPS = SECOND / PATIENCE_NAP, MAX_EXCUSED_NAPS = 30 * SECOND / PATIENCE_NAP };

static uint32_t filters_against_sleep;

/*
 * The state's letter of a thread of this process, or with a tid of 0 of the recorder. It is 0 if
 * this process does not have the recorder's /proc, and 'X' if that has no such entry.
 */
static char read_state(uint32_t tid)
{
	struct stat status = { 0 };
	if (session.confined || SYSTEM_CALL(newfstatat, AT_FDCWD, "/proc/self", &status) != 0 ||
	    status.st_dev != session.settings.procfs_device)
		return 0;
	char path[sizeof("/proc/self/task/4294967295/stat")] = "";
	char *start = put_before(path + sizeof(path) - 1, "/stat");
	start = put_number_before(start, tid ?: (uint32_t)session.settings.recorder_pid, 10);
	start = put_before(start, tid ? "/proc/self/task/" : "/proc/");
	long file = SYSTEM_CALL(openat, AT_FDCWD, start, O_CLOEXEC);
	if (file < 0)
		return file == -ENOENT ? 'X' : 0;

	char text[48] = { 0 };
	SYSTEM_CALL(read, file, text, sizeof(text));
	SYSTEM_CALL(close, file);
	/* The line begins "PID (NAME) STATE", and the name can hold any character. */
	for (size_t index = sizeof(text) - 2; index--;) {
		if (text[index] == ')')
			return text[index + 2];
	}
	return 0;
}

bool recorder_is_stopped(void)
{
	return read_state(0) == 'T';
}

bool recorder_seems_dead(void)
{
	char state = read_state(0);
	return state == 'X' || state == 'Z';
}

bool patience_spend(struct patience *patience, uint64_t nanoseconds)
{
	patience->waited += nanoseconds;
	if (patience->waited < PATIENCE_NAP)
		return true;
	patience->waited = 0;
	if (read_state(patience->awaited_tid) == 'R' &&
	    ++patience->excused_naps <= MAX_EXCUSED_NAPS)
		patience->naps = 0;
	else
		patience->naps++;
	return patience->naps < MAX_NAPS;
}

/* It is rough, but takes no system call, which a filter that came meanwhile might forbid. */
static uint64_t nanoseconds_since(uint64_t cycles)
{
	enum { CYCLES_PER_NANOSECOND = 3 };

	return (read_cycles() - cycles) / CYCLES_PER_NANOSECOND;
}

bool patience_sleep(struct patience *patience, struct wakeup *wakeup, uint32_t ticket)
{
	uint64_t start = read_cycles();
	if (LOAD(filters_against_sleep)) {
		const uint64_t spin = 100 * MICROSECOND;
		while (nanoseconds_since(start) < spin)
			relax();
		return patience_spend(patience, spin);
	}
	/* A fast timer's signals cut every sleep short, so the pieces of a nap are added up. */
	uint64_t rest = PATIENCE_NAP - patience->waited;
	bool is_whole = wakeup_sleep(wakeup, ticket, (long)rest);
	return patience_spend(patience, is_whole ? rest : nanoseconds_since(start));
}

/* A thread that sleeps from before a filter, and may not be woken, ends its nap by itself. */
void patience_wake(struct wakeup *wakeup, int sleepers)
{
	if (LOAD(filters_against_sleep))
		wakeup_void_tickets(wakeup);
	else
		wakeup_wake(wakeup, sleepers);
}

void patience_expect_filter(void)
{
	ADD(filters_against_sleep, 1);
}

void patience_judge_filter(const struct sock_fprog *filter)
{
	/* The kernel goes on with a sleep through restart_syscall, once the process was stopped. */
	static const struct planned_call calls[] = {
		{ SYS_futex, 1 << 1, { [1] = FUTEX_WAIT } },
		{ SYS_futex, 1 << 1, { [1] = FUTEX_WAKE } },
		{ SYS_restart_syscall, 0, { 0 } },
	};

	for (size_t index = 0; filter && index < ARRAY_LENGTH(calls); index++) {
		if (!seccomp_filter_allows(filter, &calls[index]))
			return;
	}
	ADD(filters_against_sleep, -1);
}
