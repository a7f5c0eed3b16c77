/* Which kind of call made a heap block. */
#pragma once

/* These numbers are part of the trace format. */
enum heap_call {
	BY_UNKNOWN,
	BY_MALLOC,
	BY_CALLOC,
	BY_ALIGNED, /* posix_memalign, aligned_alloc, memalign, valloc or pvalloc */
	BY_NEW, /* any form of C++'s operator, also an aligned one */
	BY_REALLOC,
	HEAP_CALL_COUNT,
};
