/* The constants of descriptors.h for arm64. A thread's descriptor ends at its pointer. */
#pragma once

enum {
	STORAGE_DIRECTION = 1,
	DESCRIPTOR_ALIGNMENT = 16,
	/* The table of the blocks of pthread_setspecific, whose first block lies right before it.
	 */
	DESCRIPTOR_MARK = 0x310,
	DESCRIPTOR_MARKED = 0x110,
	DESCRIPTOR_LIST = 0xc0,
	DESCRIPTOR_TID = 0xd0,
	MUSL_DESCRIPTOR_PREVIOUS = 8,
};
