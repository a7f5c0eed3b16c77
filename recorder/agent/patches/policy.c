#include "recorder/agent/patches/policy.h"

#include <sys/mman.h>
#include <sys/prctl.h>

#include "common/macros.h"
#include "recorder/agent/own_status.h"

uint32_t policy_count_filters(void)
{
	struct status_field fields[] = { { "Seccomp", UINT64_MAX },
					 { "Seccomp_filters", UNKNOWN_FILTERS } };
	own_status_read(fields, ARRAY_LENGTH(fields));
	bool is_filtered = fields[0].value == UINT64_MAX ? SYSTEM_CALL(prctl, PR_GET_SECCOMP) > 0
							 : fields[0].value;
	return is_filtered ? fields[1].value : 0;
}

static bool denies_write_execute(void)
{
	long flags = SYSTEM_CALL(prctl, POLICY_GET_MDWE);
	return flags > 0 && flags & MDWE_REFUSES_EXEC_GAIN;
}

enum obstacle policy_inspect(uint64_t tried_filters)
{
	uint32_t filters = policy_count_filters();
	if (filters && (filters == UNKNOWN_FILTERS || filters != tried_filters))
		return OBSTACLE_PATCH_FILTERED;
	return denies_write_execute() ? OBSTACLE_PATCH_MDWE : OBSTACLE_NONE;
}

bool policy_try(void)
{
	/* MDWE is not the filter's doing, and policy_inspect reports it by its own name. */
	if (denies_write_execute())
		return true;
	long page = SYSTEM_CALL(mmap, 0, page_size(), PROT_READ | PROT_WRITE,
				MAP_PRIVATE | MAP_ANONYMOUS, -1);
	return page >= 0 &&
	       SYSTEM_CALL(mprotect, page, page_size(), PROT_READ | PROT_WRITE | PROT_EXEC) == 0 &&
	       SYSTEM_CALL(mprotect, page, page_size(), PROT_READ | PROT_EXEC) == 0 &&
	       SYSTEM_CALL(munmap, page, page_size()) == 0;
}
