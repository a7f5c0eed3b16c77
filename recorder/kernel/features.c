#include "recorder/kernel/features.h"

#include <bpf/bpf.h>

#include "recorder/system/small_file.h"

struct btf *kernel_read_types(void)
{
	return btf__parse_raw(KERNEL_TYPES);
}

bool kernel_has_function(const char *name)
{
	struct btf *types AUTO(btf__free) = kernel_read_types();
	return types && btf__find_by_name_kind(types, name, BTF_KIND_FUNC) > 0;
}

int load_empty_program(enum bpf_prog_type type, enum bpf_attach_type attach_type, int function)
{
	const struct bpf_insn nothing[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
					    { .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type,
		    .attach_btf_id = function);
	return bpf_prog_load(type, NULL, "Dual BSD/GPL", nothing, ARRAY_LENGTH(nothing), &options);
}

struct error *kernel_check_function_hooks(void)
{
	return small_file_number("/proc/sys/kernel/ftrace_enabled", "") == 0
		       ? error_create("hooks on the kernel's functions are switched off: set "
				      "kernel.ftrace_enabled to 1")
		       : NULL;
}

bool kernel_allows_fentry(const struct btf *types, const char *function)
{
	int program AUTO_CLOSE =
		load_empty_program(BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY,
				   btf__find_by_name_kind(types, function, BTF_KIND_FUNC));
	return program >= 0;
}

bool kernel_has_kprobes(void)
{
	return access("/sys/bus/event_source/devices/kprobe", F_OK) == 0;
}

uint64_t count_skipped_runs(const struct bpf_program *program)
{
	struct bpf_prog_info facts = { 0 };
	uint32_t size = sizeof(facts);
	if (bpf_program__autoload(program))
		bpf_obj_get_info_by_fd(bpf_program__fd(program), &facts, &size);
	return facts.recursion_misses;
}
