/* The built-in suppressions: blocks that libc and libstdc++ allocate once and keep. */
#pragma once

#include "analyzer/symbols/symbols.h"

/* Whether this many blocks from this stack are what the runtime keeps for itself. */
bool is_runtime_block(const struct symbols *symbols, uint32_t call, uint64_t blocks);
