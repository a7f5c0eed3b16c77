#include "recorder/kernel/machine.h"

#include "common/starts_with.h"

const uint64_t kernel_vmemmap_alignment = 1 << 30;

bool kernel_function_is_entry_stub(const char *name)
{
	return starts_with(name, "asm_");
}

uint64_t user_code_address_mask(void)
{
	return UINT64_MAX;
}
