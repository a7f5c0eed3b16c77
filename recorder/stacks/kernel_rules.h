/*
 * What the recorder has told the BPF programs about unwinding one process image: where its binaries
 * lie, and the rules for its other code. A binary's rules are the same for all images.
 */
#pragma once

#include "common/vector.h"
#include "recorder/targets/address_space.h"

/* Between these times, BPF programs may have unwound these addresses by replaced code's rules. */
struct stale_range {
	uint64_t start;
	uint64_t end;
	uint64_t from;
	uint64_t until;
};

struct code_span {
	uint64_t start;
	uint64_t end;
};

struct kernel_rules {
	struct supplied_rules own; /* for the code outside binaries */
	VECTOR(struct code_span) located; /* the regions that the trie has */
	VECTOR(struct stale_range) stale;
};

/* Takes what is the image's own out of the BPF maps. */
void kernel_rules_deinit(struct kernel_rules *rules);

/*
 * To be called for each record, before rules are supplied. Drops the rules of an earlier
 * epoch, and those that a flush has taken. False if `epoch` is itself an earlier one.
 */
bool kernel_rules_enter_epoch(struct kernel_rules *rules, const struct core *core, uint32_t pid,
			      uint32_t epoch);

/* Lets the programs use the rules of the region's binary, which must be there now. */
MUST_CHECK struct error *kernel_rules_locate(struct kernel_rules *rules,
					     const struct region *region);

/* Gives the rule at one of the binary's own addresses, and supplies it unless that was done. */
MUST_CHECK struct error *kernel_rules_share(const struct core *core, struct binary *binary,
					    uint64_t address, struct unwind_rule *rule);

/* Withdraws the rules for addresses that other code has had since `time`. */
MUST_CHECK struct error *kernel_rules_withdraw(struct kernel_rules *rules, uint64_t start,
					       uint64_t end, uint64_t time);

/* Whether a program's step from this address, at that time, may have gone by a stale rule. */
bool kernel_rules_were_stale(const struct kernel_rules *rules, uint64_t address, uint64_t time);
