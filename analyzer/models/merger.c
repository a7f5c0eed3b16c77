#include "analyzer/models/merger.h"

#include "analyzer/models/profile_builder.h"
#include "common/string_printf.h"

struct entry_key {
	uint32_t call;
	uint32_t label;
	uint32_t waiter;
	uint32_t strand;
};

struct error *merger_create(struct fleet *fleet, enum cost cost, struct merger **merger)
{
	TRY_ALLOCATE(*merger, 1);
	(*merger)->fleet = fleet;
	intern_table_init(&(*merger)->keys, sizeof(struct entry_key), sizeof(struct entry_key));
	TRY_ALLOCATE((*merger)->profile, 1);
	*(*merger)->profile = (struct profile){
		.playback = &fleet->playback,
		.symbols = &fleet->playback.symbols,
		.cost = cost,
		.scans.is_at_exit = true,
		.saw_nothing = true,
		.coverage = { &fleet->playback, .shortest = UINT64_MAX },
		.shares.fleet = fleet,
	};
	merged_findings_init(&(*merger)->findings, (*merger)->profile);
	return NULL;
}

void merger_destroy(struct merger *merger)
{
	if (!merger)
		return;
	profile_destroy(merger->profile);
	intern_table_deinit(&merger->keys);
	merged_findings_deinit(&merger->findings);
	merged_warnings_deinit(&merger->warnings);
	free(merger->first_reason);
	free(merger);
}

struct error *merger_pass_over(struct merger *merger, const char *reason)
{
	if (!merger->passed_over++)
		TRY_MEMORY(merger->first_reason = strdup(reason));
	return NULL;
}

static bool has_findings(const struct profile *profile)
{
	return profile->cost == COST_LEAKED || profile->cost == COST_GROWING;
}

static struct error *add_entry(struct merger *merger, const struct profile *part,
			       const struct profile_entry *entry, struct call_copier *copier)
{
	struct profile *profile = merger->profile;
	struct entry_key key = { entry->call, entry->label, .waiter = entry->waiter };
	TRY(copy_call(copier, &key.call));
	TRY(copy_call(copier, &key.waiter));
	TRY(copy_string(profile->symbols->catalog, part->symbols->catalog, &key.label));
	if (has_findings(profile))
		key.strand = merged_findings_strand(&merger->findings, part, entry);
	uint32_t id;
	TRY(intern_table_add_under(&merger->keys, key.call, &key, &id));
	if (id == profile->entries.count)
		TRY(VECTOR_PUSH(&profile->entries, (struct profile_entry){ .call = key.call,
									   .label = key.label,
									   .details = id,
									   .waiter = key.waiter }));
	struct profile_entry *sum = &profile->entries.items[id];
	sum->value += entry->value;
	sum->count += entry->count;
	sum->variance += entry->variance;
	sum->uncertain |= entry->uncertain;
	sum->oldest_age = MAX(sum->oldest_age, entry->oldest_age);
	sum->has_uncertain_loss |= entry->has_uncertain_loss;
	if (part->waits.count) {
		TRY(VECTOR_EXTEND(&profile->waits, (size_t)id + 1));
		wait_figures_add(&profile->waits.items[id], entry_waits(part, entry));
	}
	if (part->entry_classes.count) {
		TRY(VECTOR_EXTEND(&profile->entry_classes, (size_t)id + 1));
		classes_add(&profile->entry_classes.items[id],
			    &part->entry_classes.items[entry->details]);
	}
	return has_findings(profile) ? merged_findings_add_site(&merger->findings, id, part, entry)
				     : NULL;
}

static void add_scans(struct scan_coverage *sum, const struct profile *part)
{
	const struct scan_coverage *scans = &part->scans;
	sum->merged += scans->scans.count;
	sum->unscanned += profile_has_scan(part) ? scans->unscanned : 1;
	sum->refused += scans->refused;
	sum->flags |= scans->flags;
	sum->found_blocks |= scans->found_blocks;
	sum->is_at_exit &= scans->is_at_exit || !profile_has_scan(part);
	sum->departed_unrecorded += scans->departed_unrecorded;
	sum->has_sure_unrecorded_loss |= scans->has_sure_unrecorded_loss;
	for (int index = 0; index < CLASS_COUNT; index++) {
		block_sum_add(&sum->totals[index], scans->totals[index]);
		block_sum_add(&sum->unrecorded[index], scans->unrecorded[index]);
	}
}

static void add_coverage(struct coverage *sum, const struct coverage *part,
			 const struct member *member)
{
	sum->lost += part->lost;
	sum->gaps += part->gaps;
	sum->notes += part->notes;
	sum->uncertain |= part->uncertain;
	sum->recordings++;
	sum->shortest = MIN(sum->shortest, member->to - member->from);
	sum->longest = MAX(sum->longest, member->to - member->from);
}

/* Those that are no sums over the entries. */
static void add_totals(struct profile *sum, const struct profile *part)
{
	for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
		sum->times[activity] += part->times[activity];
	sum->sampled_value += part->sampled_value;
	sum->filtered_value += part->filtered_value;
	block_sum_add(&sum->lost, part->lost);
	sum->is_loss_estimated |= part->is_loss_estimated;
	sum->suppressed_bytes += part->suppressed_bytes;
	sum->suppressed_blocks += part->suppressed_blocks;
	sum->runtime_bytes += part->runtime_bytes;
	sum->estimated |= part->estimated;
	sum->saw_nothing &= part->saw_nothing;
	sum->shares.saw_nothing += part->saw_nothing && !part->estimated;
	sum->misses_much |= part->misses_much;
	sum->is_running |= part->is_running;
	sum->uncertain |= part->uncertain;
	add_scans(&sum->scans, part);
}

static struct error *describe_like(struct profile *profile, const struct profile *part)
{
	uint32_t id;
	TRY(catalog_add_string(profile->symbols->catalog, part->unit_name, &id));
	profile->unit_name = symbols_string(profile->symbols, id);
	profile->unit = part->unit;
	profile->space = part->space;
	profile->older_than = part->older_than;
	return NULL;
}

struct error *merger_add(struct merger *merger, const struct profile *part,
			 struct call_copier *copier)
{
	struct profile *profile = merger->profile;
	if (!profile->unit_name)
		TRY(describe_like(profile, part));
	if (strcmp(profile->unit_name, part->unit_name) != 0) {
		char *reason AUTO_FREE =
			string_printf("%s counts %s, and the earliest counts %s",
				      part->playback->name, part->unit_name, profile->unit_name);
		TRY_MEMORY(reason);
		return merger_pass_over(merger, reason);
	}
	uint32_t member = merger->fleet->members.count - 1;
	TRY(VECTOR_PUSH(
		&profile->shares.recordings,
		(struct contribution){ member, part->value, part->count, part->coverage.lost }));
	if (has_findings(profile))
		TRY(merged_findings_add(&merger->findings, member, part, copier));
	VECTOR_FOR_EACH(entry, &part->entries)
		TRY(add_entry(merger, part, entry, copier));
	add_totals(profile, part);
	add_coverage(&profile->coverage, &part->coverage, &merger->fleet->members.items[member]);
	return merged_warnings_add(&merger->warnings, part);
}

/* Also counts the recordings that began after another one of their host had ended. */
static struct error *count_hosts(struct profile *profile, size_t *successors)
{
	const struct fleet *fleet = profile->shares.fleet;
	struct map earliest_ends CLEANUP(map_deinit) = { 0 };
	VECTOR_FOR_EACH(part, &profile->shares.recordings) {
		const struct member *member = &fleet->members.items[part->member];
		uint64_t start = member->recording->wall_clock_start;
		struct map_entry *end;
		TRY(map_insert(&earliest_ends, member->traits.items[0], &end));
		*successors += end->value && end->value <= start;
		end->value = MIN(end->value ?: UINT64_MAX, start + member->to);
	}
	profile->coverage.hosts = earliest_ends.count;
	return NULL;
}

static struct error *warn(struct merger *merger, struct profile *profile, size_t successors)
{
	struct warnings *warnings = &profile->warnings;
	TRY(warnings_merge(warnings, "", &merger->fleet->warnings));
	if (merger->passed_over)
		TRY(warnings_add(warnings, WARNING_REMARK, "passed over %s%s %s",
				 format_counted(merger->passed_over, "recording").text,
				 merger->passed_over > 1 ? ", of which" : ":",
				 merger->first_reason));
	TRY(merged_warnings_finish(&merger->warnings, warnings));
	TRY(warnings_merge(warnings, "", &profile->symbols->warnings));
	if (successors && (cost_is_of_leaks(profile->cost) || profile->cost == COST_PEAK))
		TRY(warnings_add(warnings, WARNING_REMARK,
				 "%s began after another of the same host had ended, so the sums "
				 "are more than the hosts had at one time",
				 format_counted(successors, "recording").text));
	if (profile_has_scan(profile) && profile->scans.unscanned)
		TRY(warnings_add(warnings, WARNING_REMARK,
				 "not all processes were scanned, so more may be lost"));
	if (!cost_rows[profile->cost].is_memory)
		TRY(profile_warn_of_sampled_time(profile));
	return profile_warn_of_sums(profile);
}

struct error *merger_finish(struct merger *merger, struct profile **finished)
{
	struct profile *profile = *finished = TAKE(merger->profile);
	const struct warnings *unreadable = &merger->fleet->warnings;
	if (!profile->shares.recordings.count)
		return error_create(
			"no recording can be merged: %s",
			merger->first_reason
				?: unreadable->list.items[unreadable->list.count - 1].text);
	if (profile->waits.count)
		TRY(VECTOR_EXTEND(&profile->waits, profile->entries.count));
	if (profile->entry_classes.count)
		TRY(VECTOR_EXTEND(&profile->entry_classes, profile->entries.count));
	TRY(has_findings(profile) ? merged_findings_judge(&merger->findings)
				  : VECTOR_EXTEND(&profile->verdicts, 1));
	TRY(profile_rank_entries(profile));
	if (has_findings(profile))
		TRY(merged_findings_list(&merger->findings));
	size_t successors = 0;
	TRY(count_hosts(profile, &successors));
	return warn(merger, profile, successors);
}
