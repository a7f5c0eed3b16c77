/* The agent's side of the gates in front of it (injection/patch.h). */
#pragma once

#include "recorder/agent/calls/patched_calls.h"
#include "recorder/agent/injection/patch.h"

extern HIDDEN struct gate_line gate_lines[1 << GATE_LINE_BITS];

/* Works out how a call has come through its gate, and sets the thread's line up for sampling. */
struct screening gates_explain(struct thread *thread, const struct entry_state *state);

/* Makes the gates keep nearly all of this thread's later calls from the agent. */
void gates_shut(void);
