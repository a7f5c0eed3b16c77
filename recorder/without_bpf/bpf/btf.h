#pragma once

#include <linux/bpf.h>

#include "common/macros.h"

struct btf;

static inline void btf__free(struct btf *types UNUSED)
{
}
