/* Attaches a program to a uprobe's perf event with a cookie, also where the kernel has none. */
#pragma once

#include <bpf/libbpf.h>

/* The maps of bpf/uprobe_programs.h, for a kernel without cookies. */
struct cookie_maps {
	struct bpf_map *left_cookie;
	struct bpf_map *target;
};

/*
 * Takes over the event's descriptor. Returns the one that keeps the probe there, or a negative
 * number with errno set.
 */
int attach_with_cookie(int event, const struct bpf_program *program, struct cookie_maps maps,
		       uint64_t cookie);
