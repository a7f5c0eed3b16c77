#include "recorder/uprobes/cookies.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#include "recorder/kernel/abilities.h"

/* Loads a program that leaves the cookie in the map, and jumps to the target. */
static int load_stub(struct cookie_maps maps, uint64_t cookie)
{
	/* NOLINTBEGIN(misc-redundant-expression): some parts of an operation are 0 */
	enum {
		MOVE = BPF_ALU64 | BPF_MOV | BPF_X,
		SET = BPF_ALU64 | BPF_MOV | BPF_K,
		SET_WIDE = BPF_LD | BPF_DW | BPF_IMM, /* the next row has the upper half */
		CALL = BPF_JMP | BPF_CALL,
	};

	/* The columns are the operation, its destination, its source, an offset and a constant. */
	const struct bpf_insn code[] = {
		{ MOVE, BPF_REG_6, BPF_REG_1, 0, 0 },
		{ SET_WIDE, BPF_REG_7, 0, 0, (int32_t)cookie },
		{ 0, 0, 0, 0, (int32_t)(cookie >> 32) },
		/* The key is 0, on the stack. */
		{ BPF_ST | BPF_MEM | BPF_W, BPF_REG_10, 0, -4, 0 },
		{ MOVE, BPF_REG_2, BPF_REG_10, 0, 0 },
		{ BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_2, 0, 0, -4 },
		{ SET_WIDE, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, bpf_map__fd(maps.left_cookie) },
		{ 0 },
		{ CALL, 0, 0, 0, BPF_FUNC_map_lookup_elem },
		{ BPF_JMP | BPF_JEQ | BPF_K, BPF_REG_0, 0, 1, 0 },
		{ BPF_STX | BPF_MEM | BPF_DW, BPF_REG_0, BPF_REG_7, 0, 0 },
		{ MOVE, BPF_REG_1, BPF_REG_6, 0, 0 },
		{ SET_WIDE, BPF_REG_2, BPF_PSEUDO_MAP_FD, 0, bpf_map__fd(maps.target) },
		{ 0 },
		{ SET, BPF_REG_3, 0, 0, 0 },
		{ CALL, 0, 0, 0, BPF_FUNC_tail_call },
		{ SET, BPF_REG_0, 0, 0, 0 },
		{ BPF_JMP | BPF_EXIT, 0, 0, 0, 0 },
	};
	/* NOLINTEND(misc-redundant-expression) */
	return bpf_prog_load(BPF_PROG_TYPE_KPROBE, "reel_cookie", "Dual BSD/GPL", code,
			     ARRAY_LENGTH(code), NULL);
}

int attach_with_cookie(int event, const struct bpf_program *program, struct cookie_maps maps,
		       uint64_t cookie)
{
	int owned AUTO_CLOSE = event;
	int target = bpf_program__fd(program);
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	if (kernel_abilities()->has_cookies)
		return bpf_link_create(target, event, BPF_PERF_EVENT, &options);

	if (bpf_map_update_elem(bpf_map__fd(maps.target), &(uint32_t){ 0 }, &target, BPF_ANY) != 0)
		return -1;
	int stub AUTO_CLOSE = load_stub(maps, cookie);
	if (stub < 0 || ioctl(event, PERF_EVENT_IOC_SET_BPF, stub) != 0)
		return -1;
	return take_descriptor(&owned);
}
