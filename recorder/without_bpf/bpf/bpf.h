/* Code that serves both the agent and BPF makes these calls, but only once it has a core. */
#pragma once

#include <errno.h>
#include <linux/bpf.h>

#include "common/macros.h"

static inline int fail_without_bpf(int first UNUSED, ...)
{
	errno = ENOSYS;
	return -ENOSYS;
}

#define bpf_map_delete_elem fail_without_bpf
#define bpf_map_get_next_key fail_without_bpf
#define bpf_map_lookup_and_delete_batch fail_without_bpf
#define bpf_map_update_elem fail_without_bpf
#define bpf_obj_get_info_by_fd fail_without_bpf
#define bpf_prog_get_fd_by_id fail_without_bpf
#define bpf_prog_get_next_id fail_without_bpf
