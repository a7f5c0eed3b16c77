/*
 * What all BPF sources share: the maps, the programs that follow fork and exit, and the loading of
 * each source's own programs against those maps.
 */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/wire.h"
#include "recorder/kernel/abilities.h"
#include "recorder/kernel/builds.h"

struct core_request {
	uint64_t sample_interval;
	bool perf_buffers;
	uint64_t buffer_size; /* of the ring, or of each CPU's perf buffer; 0 for the default */
	bool all_processes;
	uint64_t cgroup; /* its id, or 0 */
	bool probes_kernel_functions;
	bool follows_waits;
	bool load_only; /* programs go through the verifier, and are not attached */
};

struct core {
	struct lifecycle_bpf *lifecycle;
	struct wire_settings settings;
	uint64_t buffer_size;
	bool load_only;
	struct wire_totals *totals;
	/* The descriptors of the shared maps: */
	int ring;
	int perf_buffers;
	int processes;
	int rules;
	int code;
	int pythons;
	int threads;
};

MUST_CHECK struct error *core_create(const struct core_request *request, struct core **core);
void core_destroy(struct core *core);

/*
 * Loads a skeleton that is open, with its `settings` and the shared maps. `what` names its programs
 * in an error. With REEL_DEBUG in the environment, libbpf and the verifier explain a refusal.
 */
MUST_CHECK struct error *core_load(const struct core *core, struct bpf_object_skeleton *skeleton,
				   struct wire_settings *settings, const char *what);

/* Makes an object that is open use the maps of the same names in one that is loaded. */
MUST_CHECK struct error *core_share_maps(const struct bpf_object *loaded,
					 struct bpf_object *opened);

/* Puts a process into the map of traced ones. The BPF programs add its children. */
MUST_CHECK struct error *core_add_process(const struct core *core, uint32_t pid);

bool core_find_process(const struct core *core, uint32_t pid, struct wire_process *process);

/* Drops the entry of a process that has exited, unless the pid is in use again. */
void core_forget_process(const struct core *core, uint32_t pid);
