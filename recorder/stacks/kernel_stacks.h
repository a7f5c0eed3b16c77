/* The kernel stacks that one source's BPF programs take with take_kernel_stack. */
#pragma once

#include "bpf/kernel_stack_wire.h"
#include "recorder/kernel/core.h"
#include "recorder/pipeline/pipeline.h"
#include "recorder/stacks/kernel_names.h"

struct kernel_stacks {
	struct catalog *catalog;
	struct kernel_names *names;
	struct bpf_map *map;
	size_t max_frames;
	/* The source sets this if its stacks start at an instruction, not at a return address. */
	bool starts_exactly;
	struct map known; /* from the programs' number to a stack of the catalog */
	uint64_t named_at; /* the symbols' `read_at` when `known` was last emptied */
};

/*
 * To be called before the map is loaded; a source whose records hold their stacks has none. It
 * warns if the kernel's functions cannot be named.
 */
MUST_CHECK struct error *kernel_stacks_init(struct kernel_stacks *stacks, struct pipeline *pipeline,
					    enum source source, struct kernel_names *names,
					    struct bpf_map *map);
void kernel_stacks_deinit(struct kernel_stacks *stacks);
void kernel_stacks_mark_rows(const struct kernel_stacks *stacks, struct catalog_marks *marks);

/* For a record of the kind KERNEL_STACK_RECORD. */
MUST_CHECK struct error *kernel_stacks_take_record(struct kernel_stacks *stacks,
						   const struct wire_header *record, size_t size);

/* Puts the kernel stack with this number on top of *stack. A cut kernel stack replaces *stack. */
MUST_CHECK struct error *kernel_stacks_add(struct kernel_stacks *stacks, uint32_t number,
					   uint64_t time, uint32_t *stack);

/* Names a stack that came as addresses, from the innermost. */
MUST_CHECK struct error *kernel_stacks_name(struct kernel_stacks *stacks, const __u64 *addresses,
					    size_t count, uint64_t time, uint32_t *top);

/* Puts a kernel stack of the catalog on top of *stack, or in its place if it is cut. */
MUST_CHECK struct error *kernel_stack_put_on(struct catalog *catalog, uint32_t top,
					     uint32_t *stack);

/* Whether the stack was taken while the kernel served an interrupt. */
bool kernel_stack_is_in_interrupt(const struct catalog *catalog, uint32_t stack);

/* A kernel leaves its scheduler out of a blocked task's stack. For arm64, 5.10 keeps one frame. */
uint32_t kernel_stack_without_switch(const struct catalog *catalog, uint32_t stack);
