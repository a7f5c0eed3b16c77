/* What the recorder must know about the kernel. An architecture defines all of it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The kernel's array of struct page (the vmemmap) starts at a multiple of this. */
extern const uint64_t kernel_vmemmap_alignment;

/* Whether the function is one of the kernel's entry points for interrupts and exceptions. */
bool kernel_function_is_entry_stub(const char *name);

/* The bits of a return address in user space that are left when its signature is taken off. */
uint64_t user_code_address_mask(void);
