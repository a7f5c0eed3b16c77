/*
 * Sweeps the catalog whenever it has doubled, so that memory stays flat under a target that keeps
 * making new threads, processes, stacks or code. With REEL_DEBUG in the environment, each sweep
 * says what it has kept.
 */
#pragma once

#include "recorder/session/session.h"

/* Start with a zeroed one. */
struct pruning {
	uint64_t kept; /* the weight of the rows that the last sweep left */
};

/* To be called at the end of a round, when no ids are held but those that this knows of. */
MUST_CHECK struct error *pruning_update(struct pruning *pruning, struct session *session);
