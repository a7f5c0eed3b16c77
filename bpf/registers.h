/* The registers and calling convention of the architecture that the programs are built for. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86_64/registers.h"
#endif
