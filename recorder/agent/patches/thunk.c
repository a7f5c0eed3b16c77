/* The part of thunk.h that is the same for all architectures. */
#include "recorder/agent/patches/thunk.h"

#include <string.h>
#include <unwind.h>

void (*thunk_on_exception)(void);

/* The thunk's personality routine, as the Itanium C++ ABI defines it. It needs no unwinder's help.
 */
__attribute__((visibility("hidden"))) _Unwind_Reason_Code thunk_personality(int version,
									    _Unwind_Action actions);
__attribute__((used)) _Unwind_Reason_Code thunk_personality(int version UNUSED,
							    _Unwind_Action actions)
{
	if (actions & _UA_CLEANUP_PHASE && thunk_on_exception)
		thunk_on_exception();
	return _URC_CONTINUE_UNWIND;
}

bool thunk_is_stub(const uint8_t stub[STUB_SIZE], uintptr_t site, uint32_t undoing)
{
	uint8_t expected[STUB_SIZE];
	thunk_make_stub(expected, (const struct site *)site, undoing);
	/* The thunk's address comes last, and differs from process to process. */
	return memcmp(stub, expected, STUB_SIZE - sizeof(uintptr_t)) == 0;
}
