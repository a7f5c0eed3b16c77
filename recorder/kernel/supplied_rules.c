#include "recorder/kernel/supplied_rules.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <string.h>

#include "recorder/system/clock.h"

enum { FLUSH_BATCH = 1024 };

static void delete_rule(const struct supplied_rules *rules, uint64_t address)
{
	struct wire_rule_key key = { address, rules->pid, rules->epoch };
	bpf_map_delete_elem(rules->core->rules, &key);
}

void supplied_rules_deinit(struct supplied_rules *rules)
{
	MAP_FOR_EACH(entry, &rules->by_address)
		delete_rule(rules, entry->key);
	map_deinit(&rules->by_address);
}

void supplied_rules_notice_flush(struct supplied_rules *rules)
{
	if (rules->flushed_at != rules->core->totals->rules_flushed_at)
		map_deinit(&rules->by_address);
	rules->flushed_at = rules->core->totals->rules_flushed_at;
}

bool supplied_rules_find(const struct supplied_rules *rules, uint64_t address,
			 struct unwind_rule *rule)
{
	const struct map_entry *entry = map_find(&rules->by_address, address);
	if (entry)
		memcpy(rule, &entry->value, sizeof(*rule));
	return entry;
}

static struct error *flush_map(const struct core *core)
{
	struct wire_rule_key keys[FLUSH_BATCH];
	struct unwind_rule values[FLUSH_BATCH];
	int result = 0;
	for (uint32_t bucket = 0; result == 0;)
		result = bpf_map_lookup_and_delete_batch(core->rules, &bucket, &bucket, keys,
							 values, &(uint32_t){ FLUSH_BATCH }, NULL);
	invalidate_rule_copies(core);
	core->totals->rules_flushed_at = clock_now();
	return result == -ENOENT ? NULL : error_from_errno(-result, "cannot drop unwind rules");
}

struct error *supplied_rules_add(struct supplied_rules *rules, uint64_t address,
				 struct unwind_rule rule)
{
	struct wire_rule_key key = { address, rules->pid, rules->epoch };
	int result = bpf_map_update_elem(rules->core->rules, &key, &rule, BPF_ANY);
	if (result == -E2BIG) {
		/* Other code may hold all the room. Rules in use return at their next miss. */
		TRY(flush_map(rules->core));
		result = bpf_map_update_elem(rules->core->rules, &key, &rule, BPF_ANY);
	}
	supplied_rules_notice_flush(rules);
	/* Without the rule, the recorder only has to finish the same walk again. */
	if (result != 0)
		return NULL;
	uint64_t bytes;
	memcpy(&bytes, &rule, sizeof(bytes));
	return map_set(&rules->by_address, address, bytes);
}

void supplied_rules_remove(struct supplied_rules *rules, uint64_t address)
{
	delete_rule(rules, address);
	map_remove(&rules->by_address, address);
}
