#include "recorder/sources/scan/exit_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/units.h"
#include "recorder/agent/program.h"
#include "recorder/system/clock.h"
#include "recorder/system/path_text.h"
#include "recorder/targets/ptrace/registers.h"
#include "recorder/uprobes/imports.h"

#define RETRY_INTERVAL (100 * MILLISECOND)

static bool has_thread(const struct exit_guard *guard, uint32_t tid)
{
	VECTOR_FOR_EACH(known, &guard->tids) {
		if (*known == tid)
			return true;
	}
	return false;
}

/* A thread that has just been started is seized with its starter, and must be let go too. */
static struct error *add_new_thread(struct exit_guard *guard, uint32_t starter)
{
	unsigned long tid;
	return ptrace(PTRACE_GETEVENTMSG, starter, 0, &tid) != 0 || has_thread(guard, tid)
		       ? NULL
		       : VECTOR_PUSH(&guard->tids, tid);
}

static bool is_seized(uint32_t tid)
{
	uint64_t tracer;
	return procfs_status_number(tid, "TracerPid", &tracer) && tracer == (uint64_t)getpid();
}

struct error *exit_guard_review(struct exit_guard *guard)
{
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	if (guard->tids.count)
		error_destroy(procfs_list_threads(guard->pid, &tids));
	VECTOR_FOR_EACH(tid, &tids) {
		if (!has_thread(guard, *tid) && is_seized(*tid))
			TRY(VECTOR_PUSH(&guard->tids, *tid));
	}
	return NULL;
}

void exit_guard_deinit(struct exit_guard *guard)
{
	error_destroy(exit_guard_review(guard));
	VECTOR_FOR_EACH(tid, &guard->tids)
		tracee_release(guard->tracer, *tid, guard->pid);
	vector_deinit(&guard->tids);
}

/*
 * A thread can have one tracer only. LeakSanitizer traces its own process at the exit, and a
 * debugger's child is traced before its exec.
 */
static bool needs_ptrace(uint32_t pid)
{
	struct path_text path = path_printf("/proc/%u/exe", pid);
	struct elf_file *program AUTO(elf_file_destroy) = NULL;
	char *preloaded AUTO_FREE = NULL;
	struct error *error AUTO_ERROR =
		elf_file_open(open(path.text, O_RDONLY | O_CLOEXEC), &program);
	procfs_find_variable(pid, "LD_PRELOAD=", &preloaded);
	return (!error && is_imported(program, "ptrace")) ||
	       program_inspect(AT_FDCWD, path.text, true) == OBSTACLE_SANITIZER ||
	       (preloaded &&
		preload_list_inspect(strchr(preloaded, '=') + 1) == OBSTACLE_SANITIZER);
}

struct error *exit_guard_set_up(struct exit_guard *guard, bool is_held)
{
	if (clock_now() < guard->next_try)
		return NULL;
	bool is_hopeless = needs_ptrace(guard->pid);
	guard->next_try = is_hopeless ? UINT64_MAX : clock_now() + RETRY_INTERVAL;
	if (is_hopeless)
		return NULL;
	for (size_t before = SIZE_MAX; before != guard->tids.count;) {
		before = guard->tids.count;
		tid_vector tids CLEANUP(vector_deinit) = { 0 };
		error_destroy(procfs_list_threads(guard->pid, &tids));
		TRY(VECTOR_RESERVE(&guard->tids, guard->tids.count + tids.count));
		VECTOR_FOR_EACH(tid, &tids) {
			if (has_thread(guard, *tid))
				continue;
			if (tracee_seize_for_life(*tid, is_held && !guard->tids.count) == 0 ||
			    (guard->tids.count && is_seized(*tid))) {
				guard->tids.items[guard->tids.count++] = *tid;
			} else if (!procfs_is_exiting(*tid)) {
				exit_guard_deinit(guard);
				return NULL;
			}
		}
	}
	return NULL;
}

static bool ends_process(const struct exit_guard *guard, uint32_t tid)
{
	struct registers registers;
	return registers_get(tid, &registers) &&
	       (!registers_end_only_thread(&registers) || guard->tids.count == 1);
}

/* A clone that is no thread is seized too, if it is not to send SIGCHLD at its end. */
static bool is_stranger(const struct exit_guard *guard, uint32_t tid)
{
	return tgkill((pid_t)guard->pid, (pid_t)tid, 0) != 0 && errno == ESRCH;
}

struct error *exit_guard_update(struct exit_guard *guard, bool holds_end)
{
	bool has_listed = false;
	for (size_t index = 0; index < guard->tids.count; index++) {
		uint32_t tid = guard->tids.items[index];
		struct stop stop = tracee_look(guard->tracer, tid);
		if (stop.kind == STOP_NONE)
			continue;
		if (stop.kind == STOP_AFTER_EXEC && needs_ptrace(guard->pid)) {
			exit_guard_deinit(guard);
			break;
		}
		if (stop.kind == STOP_AFTER_CLONE)
			TRY(add_new_thread(guard, tid));
		bool is_end = stop.kind == STOP_BEFORE_EXIT && ends_process(guard, tid);
		/* A thread that is killed as it starts another does not tell of that. */
		if (is_end && !has_listed)
			TRY(exit_guard_review(guard));
		has_listed |= is_end;
		if (stop_is_end(stop) || is_stranger(guard, tid)) {
			if (!stop_is_end(stop))
				tracee_release(guard->tracer, tid, tid);
			VECTOR_SWAP_REMOVE(&guard->tids, index);
			index--;
		} else if (is_end && holds_end) {
			guard->has_end = true;
		} else {
			tracee_resume(
				tid, stop.kind == STOP_BY_JOB_CONTROL ? PTRACE_LISTEN : PTRACE_CONT,
				stop);
		}
	}
	return NULL;
}

bool exit_guards_have_news(void)
{
	siginfo_t change = { 0 };
	return waitid(P_ALL, 0, &change, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
	       change.si_pid;
}
