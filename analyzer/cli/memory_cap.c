#include "analyzer/cli/memory_cap.h"

#include <errno.h>
#include <sys/resource.h>

#include "common/units.h"

#define DEFAULT_CAP (4 * GIB)

/*
 * AddressSanitizer's terabytes of shadow memory would count towards the cap, so none is set in such
 * a build. In any other, this weak symbol is NULL.
 */
extern void asan_start(void) __asm__("__asan_init") __attribute__((weak));

static uint64_t default_cap(void)
{
	long pages = sysconf(_SC_PHYS_PAGES);
	uint64_t machine = pages > 0 ? (uint64_t)pages * sysconf(_SC_PAGESIZE) : UINT64_MAX;
	return MIN(DEFAULT_CAP, machine / 4 * 3);
}

uint64_t memory_cap_set(const struct options *options)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	getrlimit(RLIMIT_DATA, &limit);
	/* Linux takes a limit of 0 for none. */
	limit.rlim_cur = option_given(options, OPTION_MAX_MEMORY)
				 ? MIN(MAX(options->max_memory, 1), limit.rlim_max)
				 : MIN(default_cap(), limit.rlim_cur);
	if (!asan_start)
		setrlimit(RLIMIT_DATA, &limit);
	return limit.rlim_cur;
}

struct error *memory_cap_explain(struct error *error, uint64_t cap)
{
	if (!error || error_number(error) != ENOMEM)
		return error;
	error_destroy(error);
	/* The command has freed what it held, so there is room for a message again. */
	return error_create("out of memory, with a limit of %s: raise it with --max-memory",
			    format_size(cap).text);
}
