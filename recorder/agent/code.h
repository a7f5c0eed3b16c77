/* The code in this process: its unwind rules, and what the recorder has been told of it. */
#pragma once

#include "recorder/agent/session.h"

enum { RULE_CACHE_SIZE = 1 << 16 };

/* Threads share these without a lock. The checksum fits only a rule that belongs to the key. */
struct cached_rule {
	uint64_t checksum;
	uint64_t rule;
};

extern HIDDEN struct cached_rule rule_cache[RULE_CACHE_SIZE];

/* Never 0. It changes when a module is unloaded, and is then part of no cached rule's key. */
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

/* At the start of a program. */
void code_report_all(struct writer *writer);

/* In a child: the recorder knows for certain only what the program started with. */
void code_forget_loaded_later(void);

/* The loader's code. */
extern HIDDEN uintptr_t loader_start;
extern HIDDEN uintptr_t loader_size;

/*
 * The loader frees a module's link map last, and before it can load another. That shows every
 * unloading, also those by libc itself, which calls no dlclose.
 */
void code_notice_loader_free(uintptr_t block);
