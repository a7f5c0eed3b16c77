#include "recorder/targets/launch.h"

#include <errno.h>
#include <limits.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "recorder/system/clock.h"
#include "recorder/system/procfs.h"
#include "recorder/system/user.h"
#include "recorder/targets/commands.h"
#include "recorder/targets/system_calls.h"

static _Noreturn void run_child(const struct launch_request *request, const struct user *user,
				int channel)
{
	char go_ahead;
	if (TEMP_FAILURE_RETRY(read(channel, &go_ahead, 1)) != 1)
		_exit(STATUS_OWN_FAILURE);

	const struct inheritance *inheritance = request->inheritance;
	setrlimit(RLIMIT_NOFILE, &inheritance->open_files);
	setrlimit(RLIMIT_MEMLOCK, &inheritance->locked_memory);
	int failure = request->prepare(request->context);
	if (!failure && request->user)
		failure = user_become(user);
	int status = STATUS_OWN_FAILURE;
	if (!failure) {
		sigaction(SIGCHLD, &inheritance->signals.on_child, NULL);
		sigprocmask(SIG_SETMASK, &inheritance->signals.mask, NULL);
		execvp(request->command[0], request->command);
		failure = errno;
		status = failure == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
	}
	send(channel, &failure, sizeof(failure), MSG_NOSIGNAL);
	_exit(status);
}

struct error *launch_fork(struct launch *launch, const struct launch_request *request)
{
	struct user user CLEANUP(user_deinit) = { 0 };
	if (request->user)
		TRY(user_init(&user, request->user));
	int channel[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) != 0)
		return error_from_errno(errno, "cannot start %s", request->command[0]);
	int own_end AUTO_CLOSE = channel[0];
	int child_end AUTO_CLOSE = channel[1];

	pid_t pid = fork();
	if (pid < 0)
		return error_from_errno(errno, "cannot start %s", request->command[0]);
	if (pid == 0) {
		close(own_end);
		run_child(request, &user, child_end);
	}
	*launch = (struct launch){
		.state = LAUNCH_WAITING,
		.name = request->command[0],
		.pid = pid,
		.channel = take_descriptor(&own_end),
	};
	return NULL;
}

/*
 * The loaders of glibc and musl set up the main thread's storage once all libraries are mapped, and
 * before they relocate them or run a constructor.
 */
static bool loader_is_done(pid_t pid)
{
	struct __ptrace_syscall_info call;
	return ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof(call), &call) < 0 ||
	       system_call_sets_up_thread(pid, &call);
}

static void go_on(const struct launch *launch, int signal)
{
	ptrace(launch->in_loader ? PTRACE_SYSCALL : PTRACE_CONT, launch->pid, 0, (long)signal);
}

static void handle_stop(struct launch *launch, int status)
{
	int event = status >> 16;
	int signal = WSTOPSIG(status);
	if (event == PTRACE_EVENT_EXEC) {
		launch->in_loader = procfs_has_loader(launch->pid);
		if (launch->in_loader)
			go_on(launch, 0);
		else
			launch->state = LAUNCH_HELD;
	} else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
		ptrace(PTRACE_LISTEN, launch->pid, 0, 0); /* job control has stopped it */
	} else if (signal == (SIGTRAP | 0x80) && loader_is_done(launch->pid)) {
		launch->state = LAUNCH_HELD;
	} else {
		go_on(launch, event || signal == (SIGTRAP | 0x80) ? 0 : signal);
	}
}

/* Handles one change of the command's state. Returns false if there was none. */
static bool handle_change(struct launch *launch, bool wait)
{
	int status;
	if (TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, wait ? 0 : WNOHANG)) != launch->pid)
		return false;
	if (WIFSTOPPED(status)) {
		handle_stop(launch, status);
	} else {
		launch->state = LAUNCH_ENDED;
		launch->status = status;
	}
	return true;
}

/* Once it is released, a stop of the command belongs to whoever else in the recorder has seized it.
 */
static bool has_ended(const struct launch *launch)
{
	siginfo_t change = { 0 };
	return waitid(P_PID, launch->pid, &change, WEXITED | WNOHANG | WNOWAIT) == 0 &&
	       change.si_pid && change.si_code != CLD_TRAPPED;
}

void launch_update(struct launch *launch)
{
	while ((launch->state == LAUNCH_FOLLOWED ||
		(launch->state == LAUNCH_RELEASED && has_ended(launch))) &&
	       handle_change(launch, false))
		continue;
}

void launch_wait_for_hold(struct launch *launch, uint64_t deadline)
{
	while (launch->state == LAUNCH_FOLLOWED && clock_now() < deadline) {
		if (!handle_change(launch, deadline == UINT64_MAX))
			usleep(50);
	}
}

struct error *launch_start(struct launch *launch, bool hold)
{
	int channel AUTO_CLOSE = take_descriptor(&launch->channel);
	long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD;
	bool traced = hold && ptrace(PTRACE_SEIZE, launch->pid, 0, options) == 0;
	launch->state = traced ? LAUNCH_FOLLOWED : LAUNCH_RELEASED;
	send(channel, "", 1, MSG_NOSIGNAL);
	while (launch->state == LAUNCH_FOLLOWED && !launch->in_loader &&
	       handle_change(launch, true))
		continue;

	int failure;
	if (TEMP_FAILURE_RETRY(read(channel, &failure, sizeof(failure))) != sizeof(failure))
		return NULL;
	if (launch->state != LAUNCH_ENDED)
		handle_change(launch, true);
	launch->could_not_run = true;
	return error_from_errno(failure, "cannot run %s", launch->name);
}

bool launch_is_in_wrapper(const struct launch *launch)
{
	char name[16];
	procfs_read_name(launch->pid, name, sizeof(name));
	if (is_wrapper(name))
		return true;

	/*
	 * A script that starts with #!/usr/bin/env has its own name. Nothing has checked what that
	 * leads to, so it is followed only where a setuid program would keep its privileges.
	 */
	char link[32];
	char program[PATH_MAX] = "";
	snprintf(link, sizeof(link), "/proc/%d/exe", launch->pid);
	return has_capability(CAP_SYS_PTRACE) && readlink(link, program, sizeof(program) - 1) > 0 &&
	       is_wrapper(basename(program));
}

void launch_resume(struct launch *launch)
{
	if (launch->state != LAUNCH_HELD)
		return;
	if (!launch_is_in_wrapper(launch)) {
		launch_release(launch);
		return;
	}
	launch->state = LAUNCH_FOLLOWED;
	launch->in_loader = false;
	go_on(launch, 0);
}

void launch_abandon(struct launch *launch)
{
	if (launch->state != LAUNCH_WAITING && !launch_is_traced(launch))
		return;
	close_if_open(&launch->channel);
	kill(launch->pid, SIGKILL);
	while (launch->state != LAUNCH_ENDED && handle_change(launch, true))
		continue;
}

void launch_release(struct launch *launch)
{
	if (!launch_is_traced(launch))
		return;

	/* Only a stopped process can be let go, and a signal that stopped it must be passed on. */
	int status = 0;
	if (launch->state == LAUNCH_FOLLOWED) {
		ptrace(PTRACE_INTERRUPT, launch->pid, 0, 0);
		TEMP_FAILURE_RETRY(waitpid(launch->pid, &status, 0));
		if (!WIFSTOPPED(status)) {
			launch->state = LAUNCH_ENDED;
			launch->status = status;
			return;
		}
	}
	long signal = status >> 16 || WSTOPSIG(status) == (SIGTRAP | 0x80) ? 0 : WSTOPSIG(status);
	ptrace(PTRACE_DETACH, launch->pid, 0, signal);
	launch->state = LAUNCH_RELEASED;
}

int launch_exit_status(const struct launch *launch)
{
	return WIFSIGNALED(launch->status) ? 128 + WTERMSIG(launch->status)
					   : WEXITSTATUS(launch->status);
}
