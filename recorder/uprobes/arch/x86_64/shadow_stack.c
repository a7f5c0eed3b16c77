/*
 * A return probe replaces a return address. Where CET keeps a copy of that on a shadow stack, the
 * return then kills the process, unless the kernel has replaced the copy too. Linux has had shadow
 * stacks since 6.6, and has done so since 6.11 and in later stable releases of the older series.
 */
#include <string.h>

#include "recorder/kernel/features.h"
#include "recorder/uprobes/attach.h"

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
 * The answer is for the machine, since /proc/PID/status tells too little: a program switches its
 * shadow stack on after its probes are set, and they stay across an exec.
 */
bool return_probes_pass_shadow_stacks(void)
{
	return !may_have_shadow_stacks() || kernel_has_function("shstk_update_last_frame");
}
