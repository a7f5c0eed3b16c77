#include "recorder/kernel/core.h"

#include <bpf/bpf.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "bpf/off_cpu_wire.h"
#include "common/units.h"
#include "recorder/kernel/machine.h"
#include "skeletons/lifecycle.h"

#define DEFAULT_BUFFER_SIZE (16 * MIB)
#define MIN_DEFAULT_PERF_BUFFER_SIZE (1 * MIB)
#define INITIAL_PID_NAMESPACE 0xeffffffcU

/* The kernel's own "not supported", which leaks out of the verifier. */
enum { ENOTSUPP = 524 };

/* A task, a softirq, an interrupt and an NMI can all be in a program at once. */
enum { CONTEXTS_ON_CPU = 4 };

static int print_debug(enum libbpf_print_level level, const char *format, va_list arguments)
{
	return level == LIBBPF_DEBUG ? 0 : vfprintf(stderr, format, arguments);
}

static struct error *explain_refusal(int number, const char *what)
{
	/* libbpf has lifted this limit if it may. */
	struct rlimit locked;
	if (number == EPERM && kernel_abilities()->charges_locked_memory && may_load_programs() &&
	    getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY)
		return error_from_errno(number,
					"cannot load %s: this kernel counts them as locked memory; "
					"set ulimit -l to unlimited, or grant CAP_SYS_RESOURCE",
					what);
	if (number == EPERM && geteuid() != 0)
		return error_from_errno(
			number, "cannot load BPF programs: run as root, or grant CAP_BPF and "
				"CAP_PERFMON");
	if (number == EPERM)
		return error_from_errno(number,
					"cannot load %s: the kernel, or a container's policy, "
					"forbids them; they need CAP_BPF and CAP_PERFMON",
					what);
	return error_from_errno(number == ENOTSUPP ? EOPNOTSUPP : number,
				"this kernel refuses %s; set REEL_DEBUG=1 to see why", what);
}

/* The verifier of a kernel before 6.1 warns of a hash map that would allocate in a probe. */
static void preallocate_maps(const struct bpf_object *object)
{
	for (struct bpf_map *map = NULL; (map = bpf_object__next_map(object, map));) {
		if (bpf_map__type(map) == BPF_MAP_TYPE_HASH)
			bpf_map__set_map_flags(map, bpf_map__map_flags(map) & ~BPF_F_NO_PREALLOC);
	}
}

static struct error *load(const struct core *core, struct bpf_object_skeleton *skeleton,
			  const char *what)
{
	if (kernel_abilities()->takes_legacy_build)
		preallocate_maps(*skeleton->obj);
	int result = bpf_object__load_skeleton(skeleton);
	if (result == 0 && !core->load_only)
		result = bpf_object__attach_skeleton(skeleton);
	return result ? explain_refusal(-result, what) : NULL;
}

static struct error *choose_settings(struct core *core, const struct core_request *request)
{
	int cpus = libbpf_num_possible_cpus();
	struct stat namespace;
	if (cpus < 0 || stat("/proc/self/ns/pid", &namespace) != 0)
		return error_create("/proc or /sys is missing: mount them");

	bool is_legacy = kernel_abilities()->takes_legacy_build;
	bool perf_buffers = request->perf_buffers && !is_legacy;
	/* The slots beyond one for each CPU serve threads preempted in a program. */
	uint32_t slots = 2 * cpus + 96;
	uint32_t slots_of_cpu = MAX(slots / cpus, CONTEXTS_ON_CPU);
	uint64_t wanted = request->buffer_size;
	if (!wanted && perf_buffers)
		wanted = MAX(DEFAULT_BUFFER_SIZE / cpus, MIN_DEFAULT_PERF_BUFFER_SIZE);
	for (core->buffer_size = getpagesize();
	     core->buffer_size < (wanted ?: DEFAULT_BUFFER_SIZE);)
		core->buffer_size *= 2;

	core->settings = (struct wire_settings){
		.sample_interval = request->sample_interval,
		.ring_size = perf_buffers ? 0 : core->buffer_size,
		.stack_bytes_budget = core->buffer_size / 2,
		.scratch_slots = is_legacy ? slots_of_cpu * cpus : slots,
		.slots_of_cpu = slots_of_cpu,
		.pid_namespace = namespace.st_ino == INITIAL_PID_NAMESPACE ? 0 : namespace.st_ino,
		.cgroup = request->cgroup,
		.recorder_pid = getpid(),
		.all_processes = request->all_processes,
		.page_size = getpagesize(),
		.code_address_mask = user_code_address_mask(),
		.guards_ring = request->probes_kernel_functions && !perf_buffers,
	};
	return NULL;
}

struct error *core_create(const struct core_request *request, struct core **core)
{
	libbpf_set_print(getenv("REEL_DEBUG") ? print_debug : NULL);
	TRY_ALLOCATE(*core, 1);
	struct core *created = *core;
	created->load_only = request->load_only;
	TRY(choose_settings(created, request));
	TRY(kernel_check_bpf());
	struct lifecycle_bpf *lifecycle = created->lifecycle = lifecycle_bpf__open();
	if (!lifecycle)
		return error_from_errno(errno, "cannot open the BPF programs");

	lifecycle->rodata->settings = created->settings;
	bpf_program__set_autoload(lifecycle->progs.follow_cgroup, request->cgroup != 0);
	bpf_map__set_max_entries(lifecycle->maps.reel_ring,
				 created->settings.ring_size ?: (uint32_t)getpagesize());
	bpf_map__set_max_entries(lifecycle->maps.reel_scratch, created->settings.scratch_slots);
	bpf_map__set_max_entries(lifecycle->maps.reel_threads,
				 request->follows_waits ? OFF_CPU_MAX_THREADS : 1);
	TRY(load(created, lifecycle->skeleton, "the BPF programs that follow processes"));

	created->ring = bpf_map__fd(lifecycle->maps.reel_ring);
	created->perf_buffers = bpf_map__fd(lifecycle->maps.reel_perf);
	created->processes = bpf_map__fd(lifecycle->maps.reel_processes);
	created->rules = bpf_map__fd(lifecycle->maps.reel_rules);
	created->code = bpf_map__fd(lifecycle->maps.reel_code);
	created->pythons = bpf_map__fd(lifecycle->maps.reel_pythons);
	created->threads = bpf_map__fd(lifecycle->maps.reel_threads);
	void *totals = mmap(NULL, sizeof(struct wire_totals), PROT_READ | PROT_WRITE, MAP_SHARED,
			    bpf_map__fd(lifecycle->maps.reel_totals), 0);
	if (totals == MAP_FAILED)
		return error_from_errno(errno, "cannot map the BPF programs' totals");
	created->totals = totals;
	return NULL;
}

void core_destroy(struct core *core)
{
	if (!core)
		return;
	if (core->totals)
		munmap(core->totals, sizeof(*core->totals));
	lifecycle_bpf__destroy(core->lifecycle);
	free(core);
}

struct error *core_share_maps(const struct bpf_object *loaded, struct bpf_object *opened)
{
	for (struct bpf_map *map = NULL; (map = bpf_object__next_map(opened, map));) {
		const struct bpf_map *shared =
			bpf_map__is_internal(map)
				? NULL
				: bpf_object__find_map_by_name(loaded, bpf_map__name(map));
		if (shared && bpf_map__reuse_fd(map, bpf_map__fd(shared)) != 0)
			return error_from_errno(errno, "cannot share the map %s",
						bpf_map__name(map));
	}
	return NULL;
}

struct error *core_load(const struct core *core, struct bpf_object_skeleton *skeleton,
			struct wire_settings *settings, const char *what)
{
	*settings = core->settings;
	TRY(core_share_maps(core->lifecycle->obj, *skeleton->obj));
	return load(core, skeleton, what);
}

struct error *core_add_process(const struct core *core, uint32_t pid)
{
	struct wire_process process = { 0 };
	if (bpf_map_update_elem(core->processes, &pid, &process, BPF_NOEXIST) != 0 &&
	    errno != EEXIST)
		return error_from_errno(errno, "cannot trace process %u", pid);
	return NULL;
}

bool core_find_process(const struct core *core, uint32_t pid, struct wire_process *process)
{
	return bpf_map_lookup_elem(core->processes, &pid, process) == 0;
}

void core_forget_process(const struct core *core, uint32_t pid)
{
	struct wire_process process;
	if (core_find_process(core, pid, &process) && process.exited)
		bpf_map_delete_elem(core->processes, &pid);
}
