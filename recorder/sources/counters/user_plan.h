/* Where to probe one binary to count functions in it. */
#pragma once

#include "recorder/uprobes/attach.h"

/* The cookies get their generation when the probes are attached. */
typedef VECTOR(struct probe) probe_vector;

struct counted_code {
	bool found;
	const char *refusal; /* why it got no probes, or NULL */
	bool lacks_exits;
	bool jumps_away; /* it can end in a jump to code that is not followed */
	const char *callee; /* one that it jumps to, or NULL */
};

/* Appends the probes for the functions of that name. Their cookies carry the number. */
MUST_CHECK struct error *user_plan_add(struct binary *binary, const char *name, uint16_t number,
				       probe_vector *probes, struct counted_code *outcome);
