/* Finds out from a seccomp filter's code, without trying, whether it allows a system call. */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

struct planned_call {
	int number;
	unsigned known_arguments; /* a bit for each; the others could have any value */
	uint64_t arguments[6];
};

/*
 * It is false in doubt: if the filter looks at what is not known of the call, or has instructions
 * beyond the loads, masks, jumps and returns that filters are generated from.
 */
bool seccomp_filter_allows(const struct sock_fprog *filter, const struct planned_call *call);
