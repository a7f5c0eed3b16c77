#include "recorder/stacks/kernel_rules.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "common/units.h"
#include "recorder/system/clock.h"

/* No event is this long on its way. */
#define STALE_RANGE_LIFE (60 * SECOND)

static void delete_rule(const struct kernel_rules *rules, uint64_t address)
{
	struct wire_rule_key key = { address, rules->pid, rules->epoch };
	bpf_map_delete_elem(rules->core->rules, &key);
}

static void delete_all(struct kernel_rules *rules)
{
	MAP_FOR_EACH(entry, &rules->supplied)
		delete_rule(rules, entry->key);
	map_deinit(&rules->supplied);
}

void kernel_rules_deinit(struct kernel_rules *rules)
{
	delete_all(rules);
	vector_deinit(&rules->stale);
}

bool kernel_rules_enter_epoch(struct kernel_rules *rules, const struct core *core, uint32_t pid,
			      uint32_t epoch)
{
	if (rules->pid && (int32_t)(epoch - rules->epoch) <= 0)
		return epoch == rules->epoch;
	kernel_rules_deinit(rules);
	*rules = (struct kernel_rules){ .core = core, .pid = pid, .epoch = epoch };
	return true;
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
	if (bpf_map_update_elem(rules->core->rules, &key, &rule, BPF_ANY) != 0) {
		/* The map is full. Rules that are still needed come back at the next miss. */
		if (errno == E2BIG)
			delete_all(rules);
		return NULL;
	}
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
	if (!addresses.count)
		return NULL;
	VECTOR_FOR_EACH(address, &addresses) {
		delete_rule(rules, *address);
		map_remove(&rules->supplied, *address);
	}
	__atomic_add_fetch(&rules->core->totals->rule_withdrawals, 1, __ATOMIC_SEQ_CST);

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
