/* How binutils lists x86-64's code and CFI. */
#pragma once

#include <string.h>

#include "common/unwind/step.h"

#define TOOL_PREFIX ""
#define CALL_MNEMONIC "call"

static const char *const base_names[] = {
	[UNWIND_BASE_SP] = "rsp", [UNWIND_BASE_FP] = "rbp", [UNWIND_BASE_BX] = "rbx"
};

static inline bool is_plain_return(const char *cell)
{
	return strcmp(cell, "c-8") == 0;
}

static inline bool slot_in_column(struct unwind_rule rule, const char *title, int *slot)
{
	bool is_fp = strcmp(title, "rbp") == 0;
	*slot = is_fp ? rule.fp_slot : rule.bx_slot;
	return is_fp || strcmp(title, "rbx") == 0;
}
