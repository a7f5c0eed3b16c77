/* What the calling thread's own policy says about changing its code. A refusal is final. */
#pragma once

#include "recorder/agent/protocol.h"

enum { UNKNOWN_FILTERS = UINT32_MAX };
enum { POLICY_GET_MDWE = 66, MDWE_REFUSES_EXEC_GAIN = 1 }; /* for prctl, from Linux 6.3 */

/* How many seccomp filters the thread is under. Linux tells the number from version 5.9. */
uint32_t policy_count_filters(void);

/*
 * A filter may answer a call by killing the process, and cannot be read without privileges. So the
 * only filters that allow patches are the `tried_filters` that the recorder runs under itself, and
 * under which a child of its own has survived the calls.
 */
enum obstacle policy_inspect(uint64_t tried_filters);

/* Makes the kinds of calls that patching takes, on a page of its own. True if all succeed. */
bool policy_try(void);
