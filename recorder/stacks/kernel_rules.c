#include "recorder/stacks/kernel_rules.h"

#include <bpf/bpf.h>
#include <endian.h>

#include "common/units.h"
#include "recorder/system/clock.h"

/* A stale range is kept for longer than any record can take to reach the recorder. */
#define STALE_RANGE_LIFE (60 * SECOND)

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
		struct wire_code_key key = { WIRE_CODE_KEY_BITS - bits, 0, rules->own.pid,
					     rules->own.epoch, htobe64(at) };
		is_done &= (code ? bpf_map_update_elem(rules->own.core->code, &key, code, BPF_ANY)
				 : bpf_map_delete_elem(rules->own.core->code, &key)) == 0;
		at += UINT64_C(1) << bits;
	}
	return is_done;
}

void kernel_rules_deinit(struct kernel_rules *rules)
{
	bool has_any = rules->own.by_address.count || rules->located.count;
	supplied_rules_deinit(&rules->own);
	VECTOR_FOR_EACH(span, &rules->located)
		set_span(rules, *span, NULL);
	if (has_any)
		invalidate_rule_copies(rules->own.core);
	vector_deinit(&rules->located);
	vector_deinit(&rules->stale);
}

bool kernel_rules_enter_epoch(struct kernel_rules *rules, const struct core *core, uint32_t pid,
			      uint32_t epoch)
{
	/* Epochs start anywhere and wrap, so only their difference tells which is the later. */
	if (!rules->own.pid || (int32_t)(epoch - rules->own.epoch) > 0) {
		kernel_rules_deinit(rules);
		*rules = (struct kernel_rules){ .own = { core, pid, .epoch = epoch } };
	}
	supplied_rules_notice_flush(&rules->own);
	return epoch == rules->own.epoch;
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
	invalidate_rule_copies(rules->own.core);
	return NULL;
}

struct error *kernel_rules_share(const struct core *core, struct binary *binary, uint64_t address,
				 struct unwind_rule *rule)
{
	struct supplied_rules *shared = &binary->supplied;
	if (!shared->core)
		*shared = (struct supplied_rules){ core, WIRE_IN_BINARY, .epoch = binary->serial };
	supplied_rules_notice_flush(shared);
	if (supplied_rules_find(shared, address, rule))
		return NULL;
	*rule = binary_best_rule(binary, address);
	return supplied_rules_add(shared, address, *rule);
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
	MAP_FOR_EACH(entry, &rules->own.by_address) {
		if (start <= entry->key && entry->key < end)
			TRY(VECTOR_PUSH(&addresses, entry->key));
	}
	/* A flush that came after the new code has left no record of the rules that were in use. */
	if (!withdraw_regions(rules, start, end) && !addresses.count &&
	    time >= rules->own.flushed_at)
		return NULL;
	VECTOR_FOR_EACH(address, &addresses)
		supplied_rules_remove(&rules->own, *address);
	invalidate_rule_copies(rules->own.core);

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
