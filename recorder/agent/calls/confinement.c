#include "recorder/agent/calls/confinement.h"

#include <linux/seccomp.h>
#include <sys/prctl.h>

#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/room.h"
#include "recorder/agent/engine/shared_memory.h"
#include "recorder/agent/engine/writer.h"

/*
 * Notes that a seccomp filter is coming, and returns whether there was one before. Opening a writer
 * first makes this thread's system calls for it while they are still allowed.
 */
static bool confine(struct thread *thread)
{
	if (writer_open(thread)) {
		shared_memory_provide();
		writer_close(thread);
	}
	room_measure();
	patience_expect_filter();
	return __atomic_exchange_n(&session.confined, true, __ATOMIC_ACQ_REL);
}

bool system_call_confines(long number, const long *arguments)
{
	int operation = (int)arguments[0];
	return number == SYS_prctl ? operation == PR_SET_SECCOMP
				   : number == SYS_seccomp && operation <= SECCOMP_SET_MODE_FILTER;
}

struct own_change own_change_begin(struct thread *thread, long number, const long *arguments,
				   const char *program)
{
	int operation = (int)arguments[0];
	bool is_prctl = number == SYS_prctl;
	bool confines = system_call_confines(number, arguments);
	bool is_strict =
		confines && (is_prctl ? arguments[1] == SECCOMP_MODE_STRICT
				      : operation == SECCOMP_SET_MODE_STRICT && !arguments[1]);
	if ((is_strict ||
	     (is_prctl && operation == PR_SET_TSC && arguments[1] == PR_TSC_SIGSEGV)) &&
	    session_follow_fork(thread)) {
		session_report_unseen(OBSTACLE_NO_CLOCK, program);
		session_stop();
	}
	return (struct own_change){
		.confines = confines,
		.was_confined = confines && confine(thread),
		.renames = is_prctl && operation == PR_SET_NAME,
		.filter = confines && !is_strict ? (const void *)arguments[2] : NULL,
	};
}

void own_change_end(struct thread *thread, const struct own_change *change, long result)
{
	/* libseccomp tries the call out with no filter, which fails and confines nothing. */
	if (change->confines && (int)result == -1) {
		STORE(session.confined, change->was_confined);
		patience_judge_filter(NULL);
	} else if (change->filter) {
		patience_judge_filter(change->filter);
	}
	if (change->renames)
		session_refresh_threads(thread);
}
