/* The code in this process: its unwind rules, and what the recorder has been told of it. */
#pragma once

#include <sys/stat.h>

#include "common/unwind/rules.h"
#include "recorder/agent/engine/session.h"
#include "recorder/agent/patches/guess.h"

/* Each writer has one, to spare the target's stack. */
struct code_workspace {
	struct code_module module;
	struct unwind_module unwind;
	union {
		struct rule_workspace rule;
		struct guess_workspace guess;
	};
	struct stat file;
};

enum { RULE_CACHE_SIZE = 1 << 16 };

/*
 * Threads share these without a lock. The checksum covers the address, the code version and the
 * rule, so another address's entry, an outdated one and a half-written one are all misses.
 */
struct cached_rule {
	uint64_t checksum;
	uint64_t rule;
};

extern HIDDEN struct cached_rule rule_cache[RULE_CACHE_SIZE];

/* The version changes when a module is unloaded, which voids all cached rules. It is never 0. */
uint64_t code_version(void);

static inline struct cached_rule *rule_slot(uint64_t address)
{
	return &rule_cache[((address >> 2) + (address >> 18) * 0x9e37) % RULE_CACHE_SIZE];
}

static inline uint64_t rule_checksum(uint64_t address, uint64_t version, uint64_t rule)
{
	return (address ^ version) + rule * 0x9e3779b97f4a7c15;
}

struct unwind_rule code_derive_rule(struct writer *writer, uint64_t address, uint64_t version);

/* The kind is UNWIND_FRAME_POINTER for code in no module, such as a JIT's. */
static inline struct unwind_rule code_rule(struct writer *writer, uint64_t address,
					   uint64_t version)
{
	struct cached_rule *slot = rule_slot(address);
	uint64_t bits = __atomic_load_n(&slot->rule, __ATOMIC_RELAXED);
	uint64_t checksum = __atomic_load_n(&slot->checksum, __ATOMIC_RELAXED);
	if (UNLIKELY(checksum != rule_checksum(address, version, bits)))
		return code_derive_rule(writer, address, version);
	struct unwind_rule rule;
	memcpy(&rule, &bits, sizeof(rule));
	return rule;
}

/* An exact_find_fde, which takes a struct code_workspace. */
bool code_find_fde(void *context, uint64_t address, struct fde *fde, uint64_t *shift);

/* For a new session, and for a child: the recorder may not have read its parent's later reports. */
void code_forget_loaded_later(void);

/*
 * The host calls this before a module's key or addresses can become another's; other values do no
 * harm. A key that the engine has met is in the sampling filter, so its free takes the slow path.
 */
void code_notice_unloading(struct thread *thread, uintptr_t key);

/* The same for a host that cannot tell which module has gone, and tells the recorder itself. */
void code_void_rules(struct thread *thread);
