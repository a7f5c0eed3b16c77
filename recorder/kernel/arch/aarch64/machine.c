#include "recorder/kernel/machine.h"

#include <string.h>

#include "common/macros.h"
#include "common/unwind/step.h"

/* The array is moved by the start of memory, which is a multiple of at least 8,192 pages. */
const uint64_t kernel_vmemmap_alignment = 8192ULL * 64;

/* These interrupt the kernel itself. The names without "64" are those before Linux 5.14. */
bool kernel_function_is_entry_stub(const char *name)
{
	static const char *const stubs[] = { "el1h_64_irq",   "el1h_64_fiq", "el1h_64_sync",
					     "el1h_64_error", "el1_irq",     "el1_sync",
					     "el1_error" };

	for (size_t index = 0; index < ARRAY_LENGTH(stubs); index++) {
		if (strcmp(name, stubs[index]) == 0)
			return true;
	}
	return false;
}

/* Bit 55 chooses the kernel's half of the addresses, where stripping sets the bits instead. */
uint64_t user_code_address_mask(void)
{
	return unwind_code_address((1ULL << 55) - 1);
}
