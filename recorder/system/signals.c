#include "recorder/system/signals.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };

/* The rest are the recorder's own faults and limits, or job control, which acts on whole jobs. */
static void add_forwarded(sigset_t *set)
{
	static const int forwarded[] = { SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1,
					 SIGUSR2, SIGALRM, SIGABRT, SIGWINCH, SIGPWR };

	for (size_t index = 0; index < ARRAY_LENGTH(forwarded); index++)
		sigaddset(set, forwarded[index]);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		sigaddset(set, number);
}

struct error *signals_open(bool forwards, struct signal_handling *before, int *descriptor)
{
	sigset_t handled;
	sigemptyset(&handled);
	if (forwards)
		add_forwarded(&handled);
	sigaddset(&handled, SIGCHLD);
	sigaddset(&handled, SIGUSR1);
	for (size_t index = 0; index < ARRAY_LENGTH(stop_signals); index++) {
		/*
		 * SIGHUP stays ignored under nohup. SIGINT is taken even if it is ignored, as it is
		 * in a script's background job.
		 */
		struct sigaction current;
		sigaction(stop_signals[index], NULL, &current);
		if (stop_signals[index] != SIGHUP || current.sa_handler != SIG_IGN)
			sigaddset(&handled, stop_signals[index]);
	}
	sigset_t blocked = handled;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	sigaddset(&blocked, SIGTTOU);
	sigprocmask(SIG_BLOCK, &blocked, &before->mask);

	/* If SIGCHLD were ignored, the command's status would be thrown away. */
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = SIG_DFL }, &before->on_child);
	*descriptor = signalfd(-1, &handled, SFD_NONBLOCK | SFD_CLOEXEC);
	return *descriptor < 0 ? error_from_errno(errno, "cannot receive signals") : NULL;
}

struct received_signal signals_take(int descriptor)
{
	struct signalfd_siginfo received;
	if (read(descriptor, &received, sizeof(received)) != sizeof(received))
		return (struct received_signal){ 0 };
	struct received_signal signal = { .number = (int)received.ssi_signo };
	signal.from_terminal = received.ssi_code == SI_KERNEL && signal.number != SIGALRM;
	for (size_t index = 0; index < ARRAY_LENGTH(stop_signals); index++)
		signal.asks_to_stop |= signal.number == stop_signals[index];
	return signal;
}

void signals_forward(struct received_signal signal, pid_t pid)
{
	/* A terminal signals its whole foreground job, but a hang-up only the session's leader. */
	bool is_for_job =
		signal.from_terminal && (signal.number != SIGHUP || getsid(0) != getpid());
	if (signal.number != SIGCHLD && !(is_for_job && getpgid(pid) == getpgrp()))
		kill(pid, signal.number);
}

void signals_die_of(int number)
{
	/* The recorder's core would be of no use, and could replace the command's. */
	prctl(PR_SET_DUMPABLE, 0);
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	sigset_t only;
	sigemptyset(&only);
	sigaddset(&only, number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	raise(number);
}

bool signals_stop_is_pending(void)
{
	sigset_t pending;
	sigpending(&pending);
	for (size_t index = 0; index < ARRAY_LENGTH(stop_signals); index++) {
		if (sigismember(&pending, stop_signals[index]) == 1)
			return true;
	}
	return false;
}
