/*
 * Sets uprobes in one process, and in no other.
 *
 * Where the kernel has them, one multi-uprobe link sets many probes, which is far quicker to make
 * and remove. Such a link is tied to the main thread, so perf events serve once that has exited.
 */
#pragma once

#include <bpf/libbpf.h>

#include "recorder/system/descriptors.h"
#include "recorder/targets/binary.h"
#include "recorder/uprobes/cookies.h"

struct probe {
	uint64_t address; /* the binary's own */
	uint64_t cookie;
};

/* What UPROBE_PROGRAMS defines. The kernel wants a copy for each way of attaching. */
struct probe_program {
	struct bpf_program *for_perf_events;
	struct bpf_program *for_links;
	struct cookie_maps cookie_maps;
};

#define PROBE_PROGRAM(skeleton, name)                                                              \
	((struct probe_program){                                                                   \
		(skeleton)->progs.name,                                                            \
		(skeleton)->progs.name##_link,                                                     \
		{ (skeleton)->maps.left_cookie, (skeleton)->maps.name##_target } })

/* Call it before loading. It leaves `for_links` out where the kernel has no usable links. */
void probe_program_prepare(struct probe_program program);

struct probe_request {
	uint32_t pid;
	uint32_t tid; /* the probes go blind when this thread exits */
	const struct binary *binary;
	struct probe_program program;
	bool on_return;
	const struct probe *probes;
	size_t count;
	uint64_t cookie_bits; /* set in the cookie of every probe */
	uint64_t shift; /* from an address in the process to the binary's own */
};

/*
 * Sets the probes in their order, and appends the descriptors that keep them there, after a failure
 * too. The error number is ESRCH if the thread has gone. It sets none in patched code.
 */
MUST_CHECK struct error *probes_attach(const struct probe_request *request,
				       descriptor_vector *descriptors);

/* An architecture supplies the last two. */

/* Why no return probe is to be set on this machine, or NULL. */
const char *find_bar_to_return_probes(void);

/* Whether any program on this machine may have a shadow stack. It is assumed if that is hidden. */
bool may_have_shadow_stacks(void);
