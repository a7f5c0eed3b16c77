#include "recorder/stacks/kernel_rules.h"

#include <bpf/bpf.h>
#include <endian.h>
#include <errno.h>
#include <string.h>

#include "common/units.h"
#include "recorder/system/clock.h"

/* A stale range is kept for longer than any record can take to reach the recorder. */
#define STALE_RANGE_LIFE (60 * SECOND)

enum { FLUSH_BATCH = 1024 };

static void delete_rule(const struct kernel_rules *rules, uint64_t address)
{
	struct wire_rule_key key = { address, rules->pid, rules->epoch };
	bpf_map_delete_elem(rules->core->rules, &key);
}

/* Scratch slots cache rules, so this must follow every deletion from the BPF map. */
static void invalidate_copies(const struct core *core)
{
	__atomic_add_fetch(&core->totals->rule_withdrawals, 1, __ATOMIC_SEQ_CST);
}

/* Empties the BPF map. Each image and binary finds that out by `rules_flushed_at`. */
static struct error *flush_map(const struct core *core)
{
	struct wire_rule_key keys[FLUSH_BATCH];
	struct unwind_rule values[FLUSH_BATCH];
	int result = 0;
	for (uint32_t bucket = 0; result == 0;)
		result = bpf_map_lookup_and_delete_batch(core->rules, &bucket, &bucket, keys,
							 values, &(uint32_t){ FLUSH_BATCH }, NULL);
	invalidate_copies(core);
	core->totals->rules_flushed_at = clock_now();
	return result == -ENOENT ? NULL : error_from_errno(-result, "cannot drop unwind rules");
}

static void notice_flush(const struct core *core, struct supplied_rules *supplied)
{
	if (supplied->flushed_at != core->totals->rules_flushed_at)
		map_deinit(&supplied->by_address);
	supplied->flushed_at = core->totals->rules_flushed_at;
}

/*
 * Puts the span into the trie, or with a NULL `code` takes it out. The trie holds aligned blocks
 * whose sizes are powers of two. False if one of them was refused.
 */
static bool set_span(const struct kernel_rules *rules, struct code_span span,
		     const struct wire_code *code)
{
	bool is_done = true;
	for (uint64_t at = span.start; at < span.end;) {
		int bits =
			__builtin_ctzll(at | UINT64_C(1) << (63 - __builtin_clzll(span.end - at)));
		struct wire_code_key key = { WIRE_CODE_KEY_BITS - bits, 0, rules->pid, rules->epoch,
					     htobe64(at) };
		is_done &= (code ? bpf_map_update_elem(rules->core->code, &key, code, BPF_ANY)
				 : bpf_map_delete_elem(rules->core->code, &key)) == 0;
		at += UINT64_C(1) << bits;
	}
	return is_done;
}

void kernel_rules_deinit(struct kernel_rules *rules)
{
	MAP_FOR_EACH(entry, &rules->supplied.by_address)
		delete_rule(rules, entry->key);
	VECTOR_FOR_EACH(span, &rules->located)
		set_span(rules, *span, NULL);
	if (rules->supplied.by_address.count || rules->located.count)
		invalidate_copies(rules->core);
	map_deinit(&rules->supplied.by_address);
	vector_deinit(&rules->located);
	vector_deinit(&rules->stale);
}

bool kernel_rules_enter_epoch(struct kernel_rules *rules, const struct core *core, uint32_t pid,
			      uint32_t epoch)
{
	/* Epochs start anywhere and wrap, so only their difference tells which is the later. */
	if (!rules->pid || (int32_t)(epoch - rules->epoch) > 0) {
		kernel_rules_deinit(rules);
		*rules = (struct kernel_rules){ .core = core, .pid = pid, .epoch = epoch };
	}
	notice_flush(core, &rules->supplied);
	return epoch == rules->epoch;
}

static bool find(const struct supplied_rules *supplied, uint64_t address, struct unwind_rule *rule)
{
	const struct map_entry *entry = map_find(&supplied->by_address, address);
	if (entry)
		memcpy(rule, &entry->value, sizeof(*rule));
	return entry;
}

bool kernel_rules_find(const struct kernel_rules *rules, uint64_t address, struct unwind_rule *rule)
{
	return find(&rules->supplied, address, rule);
}

static struct error *supply(const struct core *core, struct supplied_rules *supplied,
			    struct wire_rule_key key, struct unwind_rule rule)
{
	int result = bpf_map_update_elem(core->rules, &key, &rule, BPF_ANY);
	if (result == -E2BIG) {
		/* Other code may hold all the room. Rules in use return at their next miss. */
		TRY(flush_map(core));
		result = bpf_map_update_elem(core->rules, &key, &rule, BPF_ANY);
	}
	notice_flush(core, supplied);
	/* Without the rule, the recorder only has to finish the same walk again. */
	if (result != 0)
		return NULL;
	uint64_t bytes;
	memcpy(&bytes, &rule, sizeof(bytes));
	return map_set(&supplied->by_address, key.address, bytes);
}

struct error *kernel_rules_supply(struct kernel_rules *rules, uint64_t address,
				  struct unwind_rule rule)
{
	return supply(rules->core, &rules->supplied,
		      (struct wire_rule_key){ address, rules->pid, rules->epoch }, rule);
}

struct error *kernel_rules_locate(struct kernel_rules *rules, const struct region *region)
{
	VECTOR_FOR_EACH(known, &rules->located) {
		if (known->start <= region->start && region->end <= known->end)
			return NULL;
	}
	struct code_span span = { region->start, region->end };
	if (set_span(rules, span, &(struct wire_code){ region->shift, region->binary->serial }))
		return VECTOR_PUSH(&rules->located, span);
	set_span(rules, span, NULL);
	invalidate_copies(rules->core);
	return NULL;
}

struct error *kernel_rules_share(const struct core *core, struct binary *binary, uint64_t address,
				 struct unwind_rule *rule)
{
	notice_flush(core, &binary->supplied);
	if (find(&binary->supplied, address, rule))
		return NULL;
	*rule = binary_best_rule(binary, address);
	return supply(core, &binary->supplied,
		      (struct wire_rule_key){ address, WIRE_IN_BINARY, binary->serial }, *rule);
}

/* What is left of such a region is located again at its next miss. False if there was none. */
static bool withdraw_regions(struct kernel_rules *rules, uint64_t start, uint64_t end)
{
	size_t before = rules->located.count;
	for (size_t index = before; index--;) {
		struct code_span span = rules->located.items[index];
		if (span.start < end && start < span.end) {
			set_span(rules, span, NULL);
			VECTOR_SWAP_REMOVE(&rules->located, index);
		}
	}
	return rules->located.count < before;
}

struct error *kernel_rules_withdraw(struct kernel_rules *rules, uint64_t start, uint64_t end,
				    uint64_t time)
{
	VECTOR(uint64_t) addresses CLEANUP(vector_deinit) = { 0 };
	MAP_FOR_EACH(entry, &rules->supplied.by_address) {
		if (start <= entry->key && entry->key < end)
			TRY(VECTOR_PUSH(&addresses, entry->key));
	}
	/* A flush that came after the new code has left no record of the rules that were in use. */
	if (!withdraw_regions(rules, start, end) && !addresses.count &&
	    time >= rules->supplied.flushed_at)
		return NULL;
	VECTOR_FOR_EACH(address, &addresses) {
		delete_rule(rules, *address);
		map_remove(&rules->supplied.by_address, *address);
	}
	invalidate_copies(rules->core);

	uint64_t now = clock_now();
	for (size_t index = rules->stale.count; index--;) {
		if (rules->stale.items[index].until + STALE_RANGE_LIFE < now)
			VECTOR_SWAP_REMOVE(&rules->stale, index);
	}
	return VECTOR_PUSH(&rules->stale, (struct stale_range){ start, end, time, now });
}

bool kernel_rules_were_stale(const struct kernel_rules *rules, uint64_t address, uint64_t time)
{
	VECTOR_FOR_EACH(range, &rules->stale) {
		if (range->start <= address && address < range->end && range->from <= time &&
		    time <= range->until)
			return true;
	}
	return false;
}
