/* What calls.h does for an interposed function, for one that is reached through a patch. */
#pragma once

#include "recorder/agent/patches/thunk.h"

/* Makes the site's call and records it, or has the thunk go on to the function. */
void patched_call(struct entry_state *state);

/* Ends the open call, which an exception is leaving. The next one would else seem nested in it. */
void patched_call_abandon(void);
