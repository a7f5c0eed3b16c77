/* How binutils lists arm64's code and CFI. */
#pragma once

#include <string.h>

#include "common/starts_with.h"
#include "common/unwind/step.h"

#define TOOL_PREFIX "aarch64-linux-gnu-"
#define CALL_MNEMONIC "bl"

static const char *const base_names[] = { [UNWIND_BASE_SP] = "sp", [UNWIND_BASE_FP] = "x29" };

/* readelf writes "u" both for the link register and for the outermost frame, which ends a walk. */
static inline bool is_plain_return(const char *cell)
{
	return starts_with(cell, "c-");
}

static inline bool slot_in_column(struct unwind_rule rule, const char *title, int *slot)
{
	bool is_fp = strcmp(title, "x29") == 0;
	*slot = is_fp ? rule.fp_slot : rule.return_slot;
	return is_fp || strcmp(title, "ra") == 0;
}
