#include "recorder/kernel/builds.h"

#include <assert.h>
#include <string.h>

#include "bpf/counters_wire.h"
#include "bpf/kmem_wire.h"
#include "bpf/off_cpu_wire.h"
#include "recorder/kernel/abilities.h"
#include "skeletons/counters.h"
#include "skeletons/counters_legacy.h"
#include "skeletons/cpu.h"
#include "skeletons/cpu_legacy.h"
#include "skeletons/heap.h"
#include "skeletons/heap_legacy.h"
#include "skeletons/kmem.h"
#include "skeletons/kmem_legacy.h"
#include "skeletons/off_cpu.h"
#include "skeletons/off_cpu_legacy.h"

#define FOR_EACH_SOURCE(apply) apply(counters) apply(cpu) apply(heap) apply(kmem) apply(off_cpu)

#define ASSERT_SAME_VARIABLES(name)                                                                \
	static_assert(                                                                             \
		sizeof(struct name##_bpf__rodata) == sizeof(struct name##_legacy_bpf__rodata) &&   \
			sizeof(struct name##_bpf__bss) == sizeof(struct name##_legacy_bpf__bss),   \
		"one skeleton serves both builds");
FOR_EACH_SOURCE(ASSERT_SAME_VARIABLES)

#define LEGACY_BUILD(name) { #name "_bpf", name##_legacy_bpf__elf_bytes },

static const struct {
	const char *skeleton;
	const void *(*bytes)(size_t *size);
} legacy_builds[] = { FOR_EACH_SOURCE(LEGACY_BUILD) };

struct error *choose_build(struct bpf_object_skeleton *skeleton)
{
	if (!kernel_abilities()->takes_legacy_build)
		return NULL;
	for (size_t index = 0; index < ARRAY_LENGTH(legacy_builds); index++) {
		if (strcmp(legacy_builds[index].skeleton, skeleton->name) == 0)
			skeleton->data = legacy_builds[index].bytes(&skeleton->data_sz);
	}
	bpf_object__close(TAKE(*skeleton->obj));
	int result = bpf_object__open_skeleton(skeleton, NULL);
	return result ? error_from_errno(-result, "cannot open the BPF programs for older kernels")
		      : NULL;
}
