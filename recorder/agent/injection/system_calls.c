#include "recorder/agent/injection/system_calls.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>

#include "common/macros.h"
#include "recorder/agent/machine.h"
#include "recorder/agent/patches/policy.h"

#define ANY(name)                                                                                  \
	{                                                                                          \
#name,                                                                             \
		{                                                                                  \
			SYS_##name, 0,                                                             \
			{                                                                          \
				0                                                                  \
			}                                                                          \
		}                                                                                  \
	}
#define WITH(name, place, value)                                                                   \
	{                                                                                          \
#name,                                                                             \
		{                                                                                  \
			SYS_##name, 1 << (place),                                                  \
			{                                                                          \
				[place] = (value)                                                  \
			}                                                                          \
		}                                                                                  \
	}
#define MAPPING(protection, flags)                                                                 \
	{                                                                                          \
		"mmap",                                                                            \
		{                                                                                  \
			SYS_mmap, 3 << 2,                                                          \
			{                                                                          \
				[2] = (protection), (flags)                                        \
			}                                                                          \
		}                                                                                  \
	}

const struct needed_call needed_calls[] = {
	/* The recorder makes these: */
	WITH(prctl, 0, POLICY_GET_MDWE),
	WITH(prctl, 0, PR_GET_TSC),
	ANY(memfd_create),
	MAPPING(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED),
	MAPPING(PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS),
	MAPPING(PROT_READ | PROT_WRITE, MAP_SHARED),
	WITH(madvise, 2, MADV_DONTNEED),
	/* The agent makes these, and the recorder some of them too: */
	MAPPING(PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE),
	ANY(mremap),
	ANY(munmap),
	ANY(munlock),
	WITH(madvise, 2, MADV_WIPEONFORK),
	WITH(madvise, 2, MADV_DONTDUMP),
	WITH(madvise, 2, MADV_NOHUGEPAGE),
	WITH(futex, 1, FUTEX_WAIT),
	WITH(futex, 1, FUTEX_WAKE),
	ANY(restart_syscall),
	ANY(rt_sigprocmask),
	WITH(prctl, 0, PR_GET_NAME),
	ANY(getpid),
	ANY(getppid),
	ANY(gettid),
	WITH(tgkill, 2, 0),
	ANY(getrlimit),
	ANY(clock_gettime),
	WITH(openat, 2, O_CLOEXEC),
	ANY(read),
	ANY(close),
	ANY(newfstatat),
	ANY(faccessat),
	WITH(shmctl, 1, IPC_STAT),
};

const size_t needed_call_count = ARRAY_LENGTH(needed_calls);

const char *filter_find_refusal(const struct sock_fprog *filter)
{
	for (size_t index = 0; index < needed_call_count; index++) {
		if (!seccomp_filter_allows(filter, &needed_calls[index].call))
			return needed_calls[index].name;
	}
	return NULL;
}

bool filter_allows_new_code(const struct sock_fprog *filter)
{
	static const struct planned_call call = { SYS_mprotect,
						  1 << 2,
						  { [2] = PROT_READ | PROT_EXEC } };

	return seccomp_filter_allows(filter, &call);
}
