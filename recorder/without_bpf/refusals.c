/*
 * Takes the place of the files that need libbpf, in a recorder that is built without it.
 *
 * A recording that wants BPF first makes a core. That is refused here, so no source below is ever
 * created, and nothing that takes a core or a transport is reached.
 */
#include "recorder/kernel/features.h"
#include "recorder/kernel/transport.h"
#include "recorder/sources/source.h"

static struct error *refuse(void)
{
	return error_create(
		"this takes BPF, and reel-record was built without libbpf 1.0 or later: "
		"use the one from the tarball");
}

struct error *core_create(const struct core_request *request UNUSED, struct core **core UNUSED)
{
	return refuse();
}

static struct error *take_record(void *state UNUSED, const struct source_record *record UNUSED)
{
	return refuse();
}

const struct source_type uprobe_heap_source = { .take_record = take_record };
const struct source_type kmem_source = { .take_record = take_record };
const struct source_type cpu_source = { .take_record = take_record };
const struct source_type off_cpu_source = { .take_record = take_record };
const struct source_type counters_source = { .take_record = take_record };

/* So the heap does not fall back to uprobes. */
bool may_load_programs(void)
{
	return false;
}

const struct kernel_abilities *kernel_abilities(void)
{
	static const struct kernel_abilities none;
	return &none;
}

struct error *kernel_check_function_hooks(void)
{
	return refuse();
}

struct error *kernel_check_recursion_guard(void)
{
	return refuse();
}

struct btf *kernel_read_types(void)
{
	return NULL;
}

bool kernel_has_function(const char *name UNUSED)
{
	return false;
}

bool kernel_allows_fentry(const struct btf *types UNUSED, const char *function UNUSED)
{
	return false;
}

void core_destroy(struct core *core UNUSED)
{
}

struct error *core_add_process(const struct core *core UNUSED, uint32_t pid UNUSED)
{
	return refuse();
}

bool core_find_process(const struct core *core UNUSED, uint32_t pid UNUSED,
		       struct wire_process *process UNUSED)
{
	return false;
}

void core_forget_process(const struct core *core UNUSED, uint32_t pid UNUSED)
{
}

struct error *transport_create(const struct core *core UNUSED, struct poller *poller UNUSED,
			       record_handler *handler UNUSED, void *context UNUSED,
			       struct transport **transport UNUSED)
{
	return refuse();
}

void transport_destroy(struct transport *transport UNUSED)
{
}

struct error *transport_drain(struct transport *transport UNUSED, uint64_t *read_up_to UNUSED)
{
	return refuse();
}
