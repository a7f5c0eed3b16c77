#include "recorder/kernel/abilities.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "common/buffer.h"
#include "recorder/kernel/features.h"

struct ability_row {
	enum kernel_ability ability;
	const char *helper; /* its enumerator in bpf_func_id, or NULL */
	bool (*is_present)(const struct btf *types); /* for the others */
	const char *name;
	const char *since; /* only for advice, as distributions carry features back */
};

/* The series that gave hash maps this allocator also took the verifier's WARN out. */
static bool has_allocator(const struct btf *types)
{
	return btf__find_by_name_kind(types, "bpf_mem_alloc", BTF_KIND_STRUCT) > 0;
}

/* No type shows these. A socket filter without maps is safe to try, and other errors come later. */
static bool has_atomics(const struct btf *types UNUSED)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K },
		{ .code = BPF_STX | BPF_MEM | BPF_DW, .dst_reg = BPF_REG_10, .off = -8 },
		{ .code = BPF_STX | BPF_ATOMIC | BPF_DW,
		  .dst_reg = BPF_REG_10,
		  .off = -8,
		  .imm = BPF_OR },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	int program AUTO_CLOSE = bpf_prog_load(BPF_PROG_TYPE_SOCKET_FILTER, NULL, "Dual BSD/GPL",
					       code, ARRAY_LENGTH(code), NULL);
	return program != -EINVAL;
}

#define HELPER(name) "BPF_FUNC_" name, NULL, "bpf_" name

/* The oldest comes first. */
static const struct ability_row rows[] = {
	{ ABILITY_RING_BUFFER, HELPER("ringbuf_output"), "5.8" },
	{ ABILITY_CURRENT_TASK_BTF, HELPER("get_current_task_btf"), "5.11" },
	{ ABILITY_ATOMICS, NULL, has_atomics, "atomic instructions", "5.12" },
	{ ABILITY_ATTACH_COOKIE, HELPER("get_attach_cookie"), "5.15" },
	{ ABILITY_TASK_PT_REGS, HELPER("task_pt_regs"), "5.15" },
	{ ABILITY_LOOP, HELPER("loop"), "5.17" },
	{ ABILITY_MAPS_GROW_IN_PROBES, NULL, has_allocator,
	  "maps that may grow in a probe (bpf_mem_alloc)", "6.1" },
};

static bool has_helper(const struct btf *types, const char *name)
{
	int id = btf__find_by_name_kind(types, "bpf_func_id", BTF_KIND_ENUM);
	const struct btf_type *helpers = id > 0 ? btf__type_by_id(types, id) : NULL;
	for (int index = 0; helpers && index < btf_vlen(helpers); index++) {
		if (strcmp(btf__name_by_offset(types, btf_enum(helpers)[index].name_off), name) ==
		    0)
			return true;
	}
	return false;
}

struct error *kernel_abilities_read(unsigned *abilities)
{
	*abilities = 0;
	struct btf *types AUTO(btf__free) = kernel_read_types();
	if (!types)
		return error_create(
			"cannot load BPF programs: " KERNEL_TYPES " is missing or "
			"unreadable; they need a kernel built with CONFIG_DEBUG_INFO_BTF");
	for (const struct ability_row *row = rows; row < rows + ARRAY_LENGTH(rows); row++) {
		if (row->helper ? has_helper(types, row->helper) : row->is_present(types))
			*abilities |= row->ability;
	}
	return NULL;
}

bool kernel_has_abilities(unsigned needs)
{
	unsigned abilities;
	struct error *error AUTO_ERROR = kernel_abilities_read(&abilities);
	return !error && !(needs & ~abilities);
}

struct error *kernel_abilities_require(unsigned abilities, unsigned needs)
{
	unsigned missing = needs & ~abilities;
	struct buffer list CLEANUP(buffer_deinit) = { 0 };
	for (const struct ability_row *row = rows; missing; row++) {
		if (!(missing & row->ability))
			continue;
		missing &= ~row->ability;
		const char *separator = missing ? ", " : " and ";
		buffer_printf(&list, "%s%s", list.size ? separator : "", row->name);
		TRY(buffer_check(&list));
		if (!missing)
			return error_create("this kernel lacks %s: it takes Linux %s or later",
					    (const char *)list.bytes, row->since);
	}
	return NULL;
}

/* These are the types of the verifier's is_tracing_prog_type. A uprobe's is that of a kprobe. */
static bool is_probe(const struct bpf_program *program)
{
	enum bpf_prog_type type = bpf_program__type(program);
	return type == BPF_PROG_TYPE_KPROBE || type == BPF_PROG_TYPE_TRACEPOINT ||
	       type == BPF_PROG_TYPE_PERF_EVENT || type == BPF_PROG_TYPE_RAW_TRACEPOINT;
}

/* Which program uses which map is known only once libbpf has linked them, so any may. */
unsigned abilities_needed_by_maps(const struct bpf_object *object)
{
	bool has_probe = false;
	for (struct bpf_program *program = NULL;
	     (program = bpf_object__next_program(object, program));)
		has_probe |= bpf_program__autoload(program) && is_probe(program);
	for (struct bpf_map *map = NULL; has_probe && (map = bpf_object__next_map(object, map));) {
		if (bpf_map__map_flags(map) & BPF_F_NO_PREALLOC)
			return ABILITY_MAPS_GROW_IN_PROBES;
	}
	return 0;
}
