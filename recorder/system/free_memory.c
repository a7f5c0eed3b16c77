#include "recorder/system/free_memory.h"

#include <string.h>

#include "common/starts_with.h"
#include "common/units.h"
#include "recorder/system/path_text.h"
#include "recorder/system/small_file.h"

/* The kernel would drop cached files before it killed anything. */
static uint64_t free_in_cgroup(const char *cgroup)
{
	struct path_text folder = path_printf("/sys/fs/cgroup%s", cgroup);
	uint64_t limit = small_file_number(path_printf("%s/memory.max", folder.text).text, "");
	if (limit == UINT64_MAX)
		return limit;
	uint64_t used = small_file_number(path_printf("%s/memory.current", folder.text).text, "");
	uint64_t cached = small_file_number(path_printf("%s/memory.stat", folder.text).text,
					    "inactive_file ");
	return limit - MIN(limit, used - MIN(used, cached));
}

static uint64_t free_in_own_cgroups(void)
{
	FILE *file AUTO_FCLOSE = fopen("/proc/self/cgroup", "re");
	char *line AUTO_FREE = NULL;
	uint64_t least = UINT64_MAX;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		if (!starts_with(line, "0::"))
			continue;
		char *cgroup = line + strlen("0::");
		for (char *end = strchr(cgroup, '\n'); end; end = strrchr(cgroup, '/')) {
			*end = '\0';
			least = MIN(least, free_in_cgroup(cgroup));
		}
	}
	return least;
}

struct error *check_free_memory(uint64_t needed)
{
	uint64_t kib = small_file_number("/proc/meminfo", "MemAvailable:");
	uint64_t in_machine = MIN(kib, UINT64_MAX / KIB) * KIB;
	uint64_t in_cgroup = free_in_own_cgroups();
	if (needed <= MIN(in_machine, in_cgroup))
		return NULL;
	return error_create("the scan needs %s of memory, and %s has %s free",
			    format_size(needed).text,
			    in_cgroup < in_machine ? "the recorder's cgroup" : "this machine",
			    format_size(MIN(in_machine, in_cgroup)).text);
}
