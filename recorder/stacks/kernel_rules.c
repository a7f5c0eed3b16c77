#include "recorder/stacks/kernel_rules.h"

#include <bpf/bpf.h>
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

/* Empties the BPF map. Each image finds that out by `rules_flushed_at`, at its next record. */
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

static void notice_flush(struct kernel_rules *rules)
{
	if (rules->flushed_at != rules->core->totals->rules_flushed_at)
		map_deinit(&rules->supplied);
	rules->flushed_at = rules->core->totals->rules_flushed_at;
}

void kernel_rules_deinit(struct kernel_rules *rules)
{
	MAP_FOR_EACH(entry, &rules->supplied)
		delete_rule(rules, entry->key);
	if (rules->supplied.count)
		invalidate_copies(rules->core);
	map_deinit(&rules->supplied);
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
	notice_flush(rules);
	return epoch == rules->epoch;
}

bool kernel_rules_find(const struct kernel_rules *rules, uint64_t address, struct unwind_rule *rule)
{
	const struct map_entry *entry = map_find(&rules->supplied, address);
	if (entry)
		memcpy(rule, &entry->value, sizeof(*rule));
	return entry;
}

struct error *kernel_rules_supply(struct kernel_rules *rules, uint64_t address,
				  struct unwind_rule rule)
{
	struct wire_rule_key key = { address, rules->pid, rules->epoch };
	int result = bpf_map_update_elem(rules->core->rules, &key, &rule, BPF_ANY);
	if (result == -E2BIG) {
		/* Other images may hold all the room. Rules in use return at their next miss. */
		TRY(flush_map(rules->core));
		notice_flush(rules);
		result = bpf_map_update_elem(rules->core->rules, &key, &rule, BPF_ANY);
	}
	/* Without the rule, the recorder only has to finish the same walk again. */
	if (result != 0)
		return NULL;
	uint64_t bytes;
	memcpy(&bytes, &rule, sizeof(bytes));
	return map_set(&rules->supplied, address, bytes);
}

struct error *kernel_rules_withdraw(struct kernel_rules *rules, uint64_t start, uint64_t end,
				    uint64_t time)
{
	VECTOR(uint64_t) addresses CLEANUP(vector_deinit) = { 0 };
	MAP_FOR_EACH(entry, &rules->supplied) {
		if (start <= entry->key && entry->key < end)
			TRY(VECTOR_PUSH(&addresses, entry->key));
	}
	/* A flush that came after the new code has left no record of the rules that were in use. */
	if (!addresses.count && time >= rules->flushed_at)
		return NULL;
	VECTOR_FOR_EACH(address, &addresses) {
		delete_rule(rules, *address);
		map_remove(&rules->supplied, *address);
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
