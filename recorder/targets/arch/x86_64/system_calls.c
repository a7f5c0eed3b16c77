#include "recorder/targets/system_calls.h"

#include <asm/prctl.h>
#include <sys/syscall.h>

bool system_call_sets_up_thread(uint64_t number, uint64_t first_argument)
{
	return number == SYS_set_tid_address ||
	       (number == SYS_arch_prctl && first_argument == ARCH_SET_FS);
}
