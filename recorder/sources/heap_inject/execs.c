/*
 * Follows a thread through an exec and the new program's loader, up to the moment at which it has
 * its thread pointer. Its libraries are mapped by then, and none of their code has run.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/ptrace.h>

#include "common/units.h"
#include "recorder/agent/program.h"
#include "recorder/sources/heap_agent/method.h"
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/clock.h"
#include "recorder/system/path_text.h"
#include "recorder/system/user.h"
#include "recorder/targets/ptrace/memory.h"
#include "recorder/targets/system_calls.h"

/* After this the thread is let go, and its program is attached to as a running one. */
#define LONGEST_FOLLOW (30 * SECOND)

/* A program without a malloc cannot tell of its exec, so it is watched for one this long. */
#define LONGEST_WRAPPER SECOND

/* A program without a loader sets its thread up within its first few system calls, or never. */
enum { STOPS_WITH_LOADER = 1 << 20, STOPS_WITHOUT = 128 };

static struct follow begin_follow(uint32_t tid, uint32_t pid, uint64_t limit)
{
	return (struct follow){ tid, pid, AWAITS_EXEC, .start_time = clock_now(),
				.timeout = timeout_begin(limit) };
}

/*
 * The kernel grants an exec no privileges under a tracer that lacks CAP_SYS_PTRACE. `path` starts
 * zeroed, and gets the program's.
 */
static bool would_lose_privileges(uint32_t tid, const struct note_text *note, char path[PATH_MAX])
{
	if (has_capability(CAP_SYS_PTRACE))
		return false;
	int memory AUTO_CLOSE = memory_open(tid);
	if (pread(memory, path, PATH_MAX - 1, (off_t)note->path) <= 0)
		return true;
	struct path_text start = path[0] == '/' ? path_printf("/proc/%u/root", tid)
				 : note->folder == AT_FDCWD
					 ? path_printf("/proc/%u/cwd", tid)
					 : path_printf("/proc/%u/fd/%d", tid, note->folder);
	struct path_text whole = path_printf("%s%s%s", start.text, path[0] ? "/" : "", path);
	return program_inspect(AT_FDCWD, whole.text, false) == OBSTACLE_PRIVILEGED;
}

struct error *injector_follow_exec(struct injector *injector, const struct member *member,
				   uint32_t tid, const struct note_text *note)
{
	uint32_t pid = member->process->pid;
	uint64_t group;
	TRY(VECTOR_RESERVE(&injector->follows, injector->follows.count + 1));
	if (!procfs_status_number(tid, "Tgid", &group) || group != pid)
		return NULL;
	char path[PATH_MAX] = "";
	if (would_lose_privileges(tid, note, path))
		return receiver_warn_unseen_with(&injector->receiver, path[0] ? path : "a program",
						 obstacle_text(OBSTACLE_PRIVILEGED),
						 "record as root");
	/* After an exec that has failed, the thread may not have stopped to be let go yet. */
	if (!tracer_keep(&injector->tracer, tid) && tracee_seize(tid) != 0)
		return NULL;
	return VECTOR_PUSH(&injector->follows, begin_follow(tid, pid, LONGEST_FOLLOW));
}

static struct member *member_of(const struct injector *injector, const struct follow *follow)
{
	return injector_member_of(
		injector, processes_find_running(&injector->targets->processes, follow->pid));
}

/* Nothing is missed while the thread is followed. */
static void enter_loader(const struct injector *injector, struct follow *follow)
{
	struct member *member = member_of(injector, follow);
	if (member)
		member->unseen_since = 0;
	follow->phase = IN_LOADER;
	follow->stops_left = procfs_has_loader(follow->pid) ? STOPS_WITH_LOADER : STOPS_WITHOUT;
}

struct error *injector_follow_command(struct injector *injector)
{
	struct launch *launch = &injector->targets->launch;
	TRY(injector_report_exec(injector, launch->pid));
	if (launch->state != LAUNCH_HELD && !launch_ended_as_loader_does(launch))
		return NULL;
	struct follow follow = begin_follow(launch->pid, launch->pid, LONGEST_FOLLOW);
	enter_loader(injector, &follow);
	if (launch->state != LAUNCH_HELD)
		return NULL;
	follow.phase = launch->in_loader ? SETS_UP_THREAD : IN_LOADER;
	TRY(VECTOR_PUSH(&injector->follows, follow));
	launch->state = LAUNCH_RELEASED;
	ptrace(PTRACE_SYSCALL, follow.tid, 0, 0);
	return NULL;
}

static bool sets_up_thread(uint32_t tid)
{
	struct __ptrace_syscall_info call;
	return ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call) > 0 &&
	       system_call_sets_up_thread(tid, &call);
}

/* Sets *is_over unless the thread has to wait for uprobes, which the end of the round sets. */
static struct error *arrive(struct injector *injector, struct follow *follow, bool *is_over)
{
	TRY(watcher_catch_up(injector->targets->watcher, clock_now()));
	struct member *member = member_of(injector, follow);
	if (member && member->attach_due)
		TRY(injector_attach(injector, member, follow->tid));
	if (member && member->lacks_malloc) {
		*follow = begin_follow(follow->tid, follow->pid, LONGEST_WRAPPER);
		follow->is_in_wrapper = true;
		*is_over = ptrace(PTRACE_CONT, follow->tid, 0, 0) != 0;
		return NULL;
	}
	follow->phase = AWAITS_PROBES;
	*is_over = !member || !member->process->is_on_uprobes;
	return NULL;
}

static struct error *handle_stop(struct injector *injector, struct follow *follow, struct stop stop,
				 bool *is_over)
{
	if (stop.kind == STOP_AFTER_EXEC) {
		TRY(injector_report_exec(injector, follow->pid));
		if (follow->is_in_wrapper)
			*follow = begin_follow(follow->tid, follow->pid, LONGEST_FOLLOW);
		enter_loader(injector, follow);
		*is_over = procfs_is_32_bit(follow->pid);
	} else if (follow->phase == ARRIVES && stop_is_settled(stop)) {
		return arrive(injector, follow, is_over);
	} else if (stop.kind == STOP_BY_JOB_CONTROL) {
		*is_over = true;
	} else if (stop.kind == STOP_IN_SYSTEM_CALL) {
		if (follow->phase == SETS_UP_THREAD || !--follow->stops_left)
			follow->phase = ARRIVES;
		else if (sets_up_thread(follow->tid))
			follow->phase = SETS_UP_THREAD;
	}
	if (!*is_over && follow->phase == ARRIVES)
		tracee_settle(follow->tid, stop);
	else if (!*is_over)
		tracee_resume(follow->tid,
			      follow->phase == AWAITS_EXEC ? PTRACE_CONT : PTRACE_SYSCALL, stop);
	return NULL;
}

static void end_follow(struct injector *injector, size_t index)
{
	const struct follow *follow = &injector->follows.items[index];
	struct member *member = member_of(injector, follow);
	if (member && member->attach_due && follow->phase != AWAITS_EXEC &&
	    procfs_running_thread(follow->pid))
		member->unseen_since = member->unseen_since ?: clock_now();
	injector->followed_execs++;
	injector->following_time += follow->is_in_wrapper ? 0 : clock_now() - follow->start_time;
	tracee_release(&injector->tracer, follow->tid, follow->pid);
	VECTOR_SWAP_REMOVE(&injector->follows, index);
}

static struct error *take_turns(struct injector *injector, bool *has_moved)
{
	for (size_t index = injector->follows.count; index--;) {
		struct follow *follow = &injector->follows.items[index];
		if (follow->phase == AWAITS_PROBES)
			continue;
		struct stop stop = tracee_look(&injector->tracer, follow->tid);
		if (stop.kind == STOP_RENAMED)
			stop = tracee_look(&injector->tracer, follow->tid = follow->pid);
		bool is_over = stop_is_end(stop) || timeout_has_expired(&follow->timeout);
		*has_moved |= stop.kind != STOP_NONE;
		if (!is_over && stop.kind != STOP_NONE)
			TRY(handle_stop(injector, follow, stop, &is_over));
		if (is_over)
			end_follow(injector, index);
	}
	return NULL;
}

struct error *injector_update_follows(struct injector *injector)
{
	for (size_t index = injector->follows.count; index--;) {
		if (injector->follows.items[index].phase == AWAITS_PROBES)
			end_follow(injector, index);
	}
	/* A loader stops a hundred times, and a round of the loop for each would slow every exec.
	 */
	uint64_t now = clock_now();
	uint64_t deadline = now + 5 * MILLISECOND;
	for (uint64_t moved_at = now; injector->follows.count && now < deadline;
	     now = clock_now()) {
		const uint64_t patience = 200 * MICROSECOND;
		bool has_moved = false;
		TRY(take_turns(injector, &has_moved));
		if (has_moved)
			moved_at = clock_now();
		else if (now - moved_at >= patience)
			break;
		if (injector->follows.count)
			tracer_wait(moved_at + patience);
	}
	return NULL;
}

bool injector_is_following(const struct injector *injector, uint32_t pid)
{
	VECTOR_FOR_EACH(follow, &injector->follows) {
		if (follow->pid == pid)
			return true;
	}
	return false;
}

void injector_stop_following(struct injector *injector, uint32_t tid)
{
	for (size_t index = injector->follows.count; index--;) {
		if (!tid || injector->follows.items[index].tid == tid)
			end_follow(injector, index);
	}
}
