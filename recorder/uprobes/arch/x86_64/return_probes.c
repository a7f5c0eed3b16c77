/* Tells the kernels whose return probes may kill a process. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "recorder/kernel/features.h"
#include "recorder/uprobes/attach.h"

enum { SYSTEM_CALL_URETPROBE = 335, SAFE = 0, UNSAFE = 1 };

/* Made from anywhere but a probe, the call raises SIGILL once it is past the filter. */
static void on_passed_filter(int signal UNUSED)
{
	_exit(SAFE);
}

static void on_call_exists(int signal UNUSED)
{
	_exit(UNSAFE);
}

static int call_without_filter(void)
{
	/* Somebody else's filter may be what answers ENOSYS. */
	signal(SIGILL, on_call_exists);
	return prctl(PR_GET_SECCOMP) == 0 && syscall(SYSTEM_CALL_URETPROBE) < 0 && errno == ENOSYS
		       ? SAFE
		       : UNSAFE;
}

static int call_with_filter(void)
{
	struct sock_filter refuse_the_call[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSTEM_CALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_LENGTH(refuse_the_call), refuse_the_call };
	signal(SIGILL, on_passed_filter);
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
		syscall(SYSTEM_CALL_URETPROBE);
	return UNSAFE;
}

static bool child_finds_it_safe(int (*experiment)(void))
{
	pid_t child = fork();
	if (child == 0)
		_exit(experiment());
	int status;
	return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child &&
	       WIFEXITED(status) && WEXITSTATUS(status) == SAFE;
}

/*
 * From Linux 6.11 a return probe makes a system call of its own. Until that was exempted from
 * seccomp, a process with an allow-list was killed for it. A child finds out which kernel this is.
 */
static bool return_probes_pass_seccomp(void)
{
	return child_finds_it_safe(call_with_filter) || child_finds_it_safe(call_without_filter);
}

/* The kernel shows this flag if both it and the CPU let programs have a shadow stack. */
bool may_have_shadow_stacks(void)
{
	FILE *file AUTO_FCLOSE = fopen("/proc/cpuinfo", "re");
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		if (strncmp(line, "flags", strlen("flags")) == 0)
			return strstr(line, " user_shstk");
	}
	return true;
}

/*
 * A return probe replaces a return address. Where CET keeps a copy of that on a shadow stack, the
 * return then kills the process, unless the kernel has replaced the copy too. Linux has had shadow
 * stacks since 6.6, and has done so since 6.11 and in later stable releases of the older series.
 *
 * The answer is for the machine, since /proc/PID/status tells too little: a program switches its
 * shadow stack on after its probes are set, and they stay across an exec.
 */
static bool return_probes_pass_shadow_stacks(void)
{
	return !may_have_shadow_stacks() || kernel_has_function("shstk_update_last_frame");
}

const char *find_bar_to_return_probes(void)
{
	if (!return_probes_pass_shadow_stacks())
		return "this kernel's return probes would kill a process with a shadow stack; "
		       "those of Linux 6.11 and later do not";
	if (!return_probes_pass_seccomp())
		return "this kernel's return probes may kill a process with a seccomp filter; "
		       "those of Linux 6.14 and later do not";
	return NULL;
}
