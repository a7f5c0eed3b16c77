/* What this kernel does with BPF programs. Nothing is attached to find out. */
#pragma once

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <stdbool.h>

#include "common/error.h"

#define KERNEL_TYPES "/sys/kernel/btf/vmlinux"

/* The running kernel's own BTF, or NULL. libbpf would settle for a file that /boot has. */
struct btf *kernel_read_types(void);
DEFINE_AUTO(struct btf, btf__free)

/* False also if the function was inlined, or the kernel has no BTF. */
bool kernel_has_function(const char *name);

/*
 * Returns the descriptor of a program that does nothing, or a negative number. Such a program tests
 * for a feature much faster than a real one. `function` is a BTF id, or 0.
 */
int load_empty_program(enum bpf_prog_type type, enum bpf_attach_type attach_type, int function);

/* Fails if kernel.ftrace_enabled is 0: fentry programs and kprobes then attach, but never run. */
MUST_CHECK struct error *kernel_check_function_hooks(void);

bool kernel_allows_fentry(const struct btf *types, const char *function);

bool kernel_has_kprobes(void);

/* How often the kernel has skipped the program because it was running on that CPU already. */
uint64_t count_skipped_runs(const struct bpf_program *program);
