/* Picks one of the two builds of a source's BPF programs, which bpf/builds.h describes. */
#pragma once

#include <bpf/libbpf.h>

#include "common/error.h"

/*
 * To be called on a skeleton that has just been opened. Where the kernel takes the legacy build, it
 * opens that behind the same skeleton.
 */
MUST_CHECK struct error *choose_build(struct bpf_object_skeleton *skeleton);
