/*
 * The unwind rules that the recorder has put into the BPF map for one process image.
 *
 * The map is a cache that all images share. When it is full it is flushed, and fills again with the
 * rules that are still in use.
 */
#pragma once

#include "common/map.h"
#include "common/vector.h"
#include "recorder/kernel/core.h"

/* Between these times, BPF programs may have unwound these addresses by replaced code's rules. */
struct stale_range {
	uint64_t start;
	uint64_t end;
	uint64_t from;
	uint64_t until;
};

struct kernel_rules {
	const struct core *core;
	uint32_t pid;
	uint32_t epoch;
	uint64_t flushed_at; /* the latest flush that `supplied` takes into account */
	struct map supplied; /* address to the rule's bytes */
	VECTOR(struct stale_range) stale;
};

/* Takes the rules out of the BPF map. */
void kernel_rules_deinit(struct kernel_rules *rules);

/*
 * To be called for each record, before the next two functions. Drops the rules of an earlier epoch,
 * and those that a flush has taken. False if `epoch` is itself an earlier one.
 */
bool kernel_rules_enter_epoch(struct kernel_rules *rules, const struct core *core, uint32_t pid,
			      uint32_t epoch);

bool kernel_rules_find(const struct kernel_rules *rules, uint64_t address,
		       struct unwind_rule *rule);
MUST_CHECK struct error *kernel_rules_supply(struct kernel_rules *rules, uint64_t address,
					     struct unwind_rule rule);

/* Withdraws the rules for addresses that other code has had since `time`. */
MUST_CHECK struct error *kernel_rules_withdraw(struct kernel_rules *rules, uint64_t start,
					       uint64_t end, uint64_t time);

/* Whether a program's step from this address, at that time, may have gone by a stale rule. */
bool kernel_rules_were_stale(const struct kernel_rules *rules, uint64_t address, uint64_t time);
