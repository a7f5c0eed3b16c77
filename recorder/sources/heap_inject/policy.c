#include "recorder/sources/heap_inject/policy.h"

#include <errno.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#include "recorder/agent/injection/system_calls.h"
#include "recorder/agent/patches/policy.h"
#include "recorder/sources/heap_agent/method.h"

#define FORBIDS_NEW_CODE "memory-deny-write-execute forbids new code in it"

struct error *policy_read_mode(struct policy *policy, uint32_t tid)
{
	uint64_t mode = SECCOMP_MODE_DISABLED;
	procfs_status_number(tid, "Seccomp", &mode);
	policy->has_filters |= mode != SECCOMP_MODE_DISABLED;
	return mode == SECCOMP_MODE_STRICT ? error_create("it is in strict seccomp mode") : NULL;
}

struct error *policy_read(struct policy *policy, uint32_t pid, uint32_t tried_filters)
{
	*policy = (struct policy){ .tried_filters = tried_filters };
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	TRY(procfs_list_threads(pid, &tids));
	for (size_t index = 0; index < tids.count && !policy->has_filters; index++)
		TRY(policy_read_mode(policy, tids.items[index]));
	uint64_t locked = 0;
	policy->has_locked_memory =
		tids.count && procfs_status_number(tids.items[0], "VmLck", &locked) && locked;
	return NULL;
}

struct error *policy_check_filters(const struct policy *policy, uint32_t tid)
{
	static struct sock_filter code[BPF_MAXINSNS];

	/* A filter may have come since policy_read. EINVAL says that there is none. */
	for (size_t index = 0;; index++) {
		long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, code);
		if (length < 0 && (errno == ENOENT || (errno == EINVAL && !policy->has_filters)))
			return NULL;
		if (length < 0) {
			uint64_t mode = SECCOMP_MODE_FILTER;
			uint64_t count = UINT64_MAX;
			procfs_status_number(tid, "Seccomp", &mode);
			if (mode)
				procfs_status_number(tid, "Seccomp_filters", &count);
			return !mode || (count && count == policy->tried_filters)
				       ? NULL
				       : error_create(
						 "its seccomp filter cannot be read, which takes "
						 "CAP_SYS_ADMIN and a recorder without a filter");
		}
		struct sock_fprog filter = { length, code };
		const char *refused = filter_find_refusal(&filter);
		if (refused)
			return error_create("its seccomp filter may not allow %s", refused);
		if (!filter_allows_new_code(&filter))
			return error_create(FORBIDS_NEW_CODE);
	}
}

struct error *policy_check_new_code(struct borrowing *borrowing)
{
	int64_t flags = REMOTE_CALL(borrowing, prctl, POLICY_GET_MDWE);
	return flags > 0 && flags & MDWE_REFUSES_EXEC_GAIN ? error_create(FORBIDS_NEW_CODE) : NULL;
}

/* Arguments that a filter cannot judge by are made invalid, so that each call fails harmlessly. */
static bool tries_all_calls(void)
{
	for (size_t index = 0; index < needed_call_count; index++) {
		const struct planned_call *call = &needed_calls[index].call;
		long words[6];
		for (size_t place = 0; place < ARRAY_LENGTH(words); place++)
			words[place] = call->known_arguments >> place & 1
					       ? (long)call->arguments[place]
				       : call->number == SYS_prctl ? 0
								   : -1;
		if (syscall(call->number, words[0], words[1], words[2], words[3], words[4],
			    words[5]) < 0 &&
		    (errno == EPERM || errno == ENOSYS || errno == EACCES))
			return false;
	}
	return policy_try();
}

uint32_t count_filters_that_allow_injection(void)
{
	return count_survived_filters(tries_all_calls);
}
