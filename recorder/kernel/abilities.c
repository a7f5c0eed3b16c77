#include "recorder/kernel/abilities.h"

#include <linux/capability.h>
#include <string.h>

#include "recorder/kernel/features.h"
#include "recorder/system/user.h"

/* Whether the enum or the struct exists, and has an enumerator or a member of this name. */
static bool type_has(const struct btf *types, uint32_t kind, const char *type_name,
		     const char *name)
{
	int id = btf__find_by_name_kind(types, type_name, kind);
	const struct btf_type *type = id > 0 ? btf__type_by_id(types, id) : NULL;
	for (int index = 0; type && index < btf_vlen(type); index++) {
		uint32_t offset = btf_is_enum(type) ? btf_enum(type)[index].name_off
						    : btf_members(type)[index].name_off;
		if (strcmp(btf__name_by_offset(types, offset), name) == 0)
			return true;
	}
	return false;
}

#define HAS_HELPER(types, name) type_has(types, BTF_KIND_ENUM, "bpf_func_id", "BPF_FUNC_" name)

/*
 * The series that gave hash maps bpf_mem_alloc also let them grow in a probe without that WARN. No
 * type shows the newer atomic instructions, which are older than all but the first of these.
 */
static bool takes_fast_build(const struct btf *types)
{
	return HAS_HELPER(types, "get_current_task_btf") &&
	       HAS_HELPER(types, "get_attach_cookie") && HAS_HELPER(types, "task_pt_regs") &&
	       HAS_HELPER(types, "loop") && HAS_HELPER(types, "get_func_arg") &&
	       btf__find_by_name_kind(types, "bpf_mem_alloc", BTF_KIND_STRUCT) > 0;
}

const struct kernel_abilities *kernel_abilities(void)
{
	static struct kernel_abilities known;

	struct btf *types AUTO(btf__free) = known.has_types ? NULL : kernel_read_types();
	if (!types)
		return &known;
	known = (struct kernel_abilities){
		.has_types = true,
		.has_ring = HAS_HELPER(types, "ringbuf_output"),
		.has_cookies = HAS_HELPER(types, "get_attach_cookie"),
		.guards_recursion =
			type_has(types, BTF_KIND_STRUCT, "bpf_prog_info", "recursion_misses"),
		/* Maps went over to the cgroup's account in the release that brought this. */
		.charges_locked_memory = !HAS_HELPER(types, "ktime_get_coarse_ns"),
		.takes_legacy_build = getenv("REEL_LEGACY_BPF") || !takes_fast_build(types),
	};
	return &known;
}

bool may_load_programs(void)
{
	return has_capability(CAP_SYS_ADMIN) ||
	       (has_capability(CAP_BPF) && has_capability(CAP_PERFMON));
}

struct error *kernel_check_bpf(void)
{
	if (!kernel_abilities()->has_types)
		return error_create(
			"cannot load BPF programs: " KERNEL_TYPES " is missing or "
			"unreadable; they need a kernel built with CONFIG_DEBUG_INFO_BTF");
	if (!kernel_abilities()->has_ring)
		return error_create("cannot load BPF programs: this kernel lacks their ring "
				    "buffer; they take Linux 5.10 or later");
	return NULL;
}

struct error *kernel_check_recursion_guard(void)
{
	if (kernel_abilities()->guards_recursion)
		return NULL;
	return error_create("this kernel lacks a guard against a program that sets itself off: it "
			    "takes Linux 5.12 or later");
}
