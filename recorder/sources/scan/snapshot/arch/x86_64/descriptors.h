/* The constants of descriptors.h for x86-64. A thread's pointer is the address of its descriptor.
 */
#pragma once

enum {
	STORAGE_DIRECTION = -1,
	DESCRIPTOR_ALIGNMENT = 64,
	DESCRIPTOR_MARK = 16,
	DESCRIPTOR_MARKED = 0,
	DESCRIPTOR_LIST = 0x2c0,
	DESCRIPTOR_TID = 0x2d0,
	MUSL_DESCRIPTOR_PREVIOUS = 16,
};
