/*
 * The unwind rules that the recorder has put into the BPF map for one binary, or for the other code
 * of one process in one epoch.
 *
 * The map is a cache that all of those share. When it is full it is flushed, and fills again with
 * the rules that are still in use.
 */
#pragma once

#include "common/map.h"
#include "recorder/kernel/core.h"

struct supplied_rules {
	const struct core *core;
	uint32_t pid; /* this and the epoch are as in a wire_rule_key */
	uint32_t epoch;
	uint64_t flushed_at; /* the latest flush that `by_address` takes into account */
	struct map by_address; /* to the rule's bytes */
};

/* Takes the rules out of the BPF map. */
void supplied_rules_deinit(struct supplied_rules *rules);

/* Forgets the rules that a flush has taken. To be called before a look-up. */
void supplied_rules_notice_flush(struct supplied_rules *rules);

bool supplied_rules_find(const struct supplied_rules *rules, uint64_t address,
			 struct unwind_rule *rule);
MUST_CHECK struct error *supplied_rules_add(struct supplied_rules *rules, uint64_t address,
					    struct unwind_rule rule);
void supplied_rules_remove(struct supplied_rules *rules, uint64_t address);

/* Scratch slots cache rules, so this must follow whatever makes one wrong for a process. */
static inline void invalidate_rule_copies(const struct core *core)
{
	__atomic_add_fetch(&core->totals->rule_withdrawals, 1, __ATOMIC_SEQ_CST);
}
