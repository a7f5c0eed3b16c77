#include "recorder/agent/hooks/last_signals.h"

#include <signal.h>

#include "recorder/agent/engine/last_scan.h"
#include "recorder/agent/hooks/next.h"

/* Those that dump core are left alone, since the heap of a crashed process tells nothing. */
enum { CAUGHT = 1 << SIGHUP | 1 << SIGINT | 1 << SIGPIPE | 1 << SIGTERM };

static bool catches;
static uint64_t received; /* the pid, and below it the signal that is to end that process; or 0 */

static bool is_caught(int number)
{
	return number > 0 && number <= SIGTERM && CAUGHT >> number & 1;
}

static int set_action(int number, const struct sigaction *action, struct sigaction *old)
{
	return NEXT(SIGACTION, sigaction)(number, action, old);
}

static void send_again(int number)
{
	set_action(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	long pid = SYSTEM_CALL(getpid);
	long tid = SYSTEM_CALL(gettid);
	SYSTEM_CALL(tgkill, pid, tid, number);
}

static void scan_and_end(int number)
{
	if (session_is_own_process()) {
		STORE(received, ((uint64_t)session.pid << 32 | number));
		last_scan_await();
	}
	send_again(number);
}

void last_signals_give_way(void)
{
	uint64_t pending = LOAD(received);
	uint64_t mask = UINT64_C(1) << ((pending - 1) & 63);
	if (!pending || pending >> 32 != session.pid || session.confined)
		return;
	send_again((int)pending);
	SYSTEM_CALL(rt_sigprocmask, SIG_UNBLOCK, &mask, NULL, sizeof(mask));
}

/* No other handler may run in a thread that would be dead by now. Go requires SA_ONSTACK. */
static void replace_handler(int number, sighandler_t from, sighandler_t to)
{
	struct sigaction action = { 0 };
	if (!is_caught(number) || set_action(number, NULL, &action) != 0 ||
	    action.sa_handler != from)
		return;
	action = (struct sigaction){ .sa_handler = to };
	if (to != SIG_DFL) {
		action.sa_flags = SA_RESTART | SA_ONSTACK;
		memset(&action.sa_mask, 0xff, sizeof(action.sa_mask));
	}
	set_action(number, &action, NULL);
}

static void catch_again(int number)
{
	if (LOAD(catches))
		replace_handler(number, SIG_DFL, scan_and_end);
}

void last_signals_catch(void)
{
	/* The first process of a pid namespace ignores a signal that has its default action. */
	STORE(catches, session.settings.scans && session.pid != 1);
	for (int number = 1; number <= SIGTERM; number++)
		catch_again(number);
}

void last_signals_release(void)
{
	bool did_catch = __atomic_exchange_n(&catches, false, __ATOMIC_ACQ_REL);
	for (int number = 1; did_catch && number <= SIGTERM; number++)
		replace_handler(number, scan_and_end, SIG_DFL);
}

static sighandler_t set_handler(sighandler_t (*function)(int, sighandler_t), int number,
				sighandler_t handler)
{
	sighandler_t old = function(number, handler);
	if (handler == SIG_DFL)
		catch_again(number);
	return old == scan_and_end ? SIG_DFL : old;
}

static bool is_fatal_to_caller(pid_t pid, int number)
{
	struct sigaction action = { 0 };
	uint64_t blocked = 0;
	if (!is_caught(number) ||
	    (pid && pid != SYSTEM_CALL(getpid) && pid != -SYSTEM_CALL(getpgid, 0)))
		return false;
	SYSTEM_CALL(rt_sigprocmask, SIG_BLOCK, NULL, &blocked, sizeof(blocked));
	return !(blocked >> (number - 1) & 1) && set_action(number, NULL, &action) == 0 &&
	       action.sa_handler == scan_and_end;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

EXPORT int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
	bool is_default = LOAD(catches) && action && action->sa_handler == SIG_DFL;
	int result = set_action(number, action, old);
	if (result == 0 && old && old->sa_handler == scan_and_end)
		*old = (struct sigaction){ .sa_handler = SIG_DFL };
	if (result == 0 && is_default)
		catch_again(number);
	return result;
}

/* Another thread may get the signal, and this one would run on while that waits for the scan. */
EXPORT int kill(pid_t pid, int number)
{
	bool is_fatal = LOAD(catches) && is_fatal_to_caller(pid, number);
	int result = NEXT(KILL, kill)(pid, number);
	if (is_fatal && result == 0)
		scan_and_end(number);
	return result;
}

EXPORT sighandler_t signal(int number, sighandler_t handler)
{
	return set_handler(NEXT(SIGNAL, signal), number, handler);
}

/* A program that is compiled as strict ISO C calls signal by this name. */
EXPORT sighandler_t __sysv_signal(int number, sighandler_t handler)
{
	return set_handler(NEXT(SYSV_SIGNAL, signal), number, handler);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
