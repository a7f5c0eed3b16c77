#include "analyzer/models/merged_findings.h"

#include "analyzer/models/finding_changes.h"
#include "analyzer/models/findings.h"
#include "analyzer/models/fleet.h"
#include "analyzer/models/standouts.h"

void merged_findings_init(struct merged_findings *merged, struct profile *profile)
{
	*merged = (struct merged_findings){ .profile = profile };
	INTERN_TABLE_INIT(&merged->strands, struct merged_strand, caller);
}

void merged_findings_deinit(struct merged_findings *merged)
{
	VECTOR_FOR_EACH(finding, &merged->list) {
		vector_deinit(&finding->sum.sites);
		merged_trend_deinit(&finding->trend);
	}
	vector_deinit(&merged->list);
	string_table_deinit(&merged->names);
	intern_table_deinit(&merged->strands);
	vector_deinit(&merged->latest_strands);
	vector_deinit(&merged->sites);
}

static struct merged_strand *strand_at(const struct merged_findings *merged, uint32_t id)
{
	return intern_table_row(&merged->strands, id);
}

static struct error *find_finding(struct merged_findings *merged, const struct profile *part,
				  uint32_t call, uint32_t *id)
{
	struct matched_name name = matched_name_of(part->symbols, call);
	TRY(string_table_add(&merged->names, name.text, name.length, id));
	return VECTOR_EXTEND(&merged->list, (size_t)*id + 1);
}

static struct error *take_title(struct merged_finding *merged, const struct finding *part,
				struct call_copier *copier)
{
	uint64_t weight = part->bytes + part->verdict.freed_at_shutdown;
	if (merged->is_present && (COMPARE(finding_is_growing(part), merged->part_grows)
					   ?: COMPARE(weight, merged->part_weight)) <= 0)
		return NULL;
	merged->part_grows = finding_is_growing(part);
	merged->part_weight = weight;
	struct finding *sum = &merged->sum;
	sum->has_own_frame = part->has_own_frame;
	sum->call = part->call;
	sum->whole_call = part->whole_call;
	sum->relay = part->relay;
	TRY(copy_call(copier, &sum->call));
	TRY(copy_call(copier, &sum->whole_call));
	return copy_call(copier, &sum->relay);
}

static struct error *add_finding(struct merged_findings *merged, uint32_t member,
				 const struct profile *part, const struct finding *finding,
				 struct call_copier *copier)
{
	uint32_t id;
	TRY(find_finding(merged, part, finding->call, &id));
	struct merged_finding *row = &merged->list.items[id];
	TRY(take_title(row, finding, copier));
	uint32_t label = finding->label;
	TRY(copy_string(copier->to->catalog, part->symbols->catalog, &label));
	row->sum.label = !row->is_present || row->sum.label == label ? label : 0;
	row->is_present = true;
	finding_add_figures(&row->sum, finding);
	return merged_trend_add_finding(&row->trend, member, finding);
}

static struct error *add_strand(struct merged_findings *merged, uint32_t member,
				const struct profile *part, uint32_t index,
				struct call_copier *copier)
{
	const struct strand *strand = intern_table_row(&part->strands.table, index);
	struct merged_strand row = { .caller = strand->caller };
	uint32_t call = strand->call;
	TRY(find_finding(merged, part, call, &row.finding));
	TRY(copy_call(copier, &call));
	TRY(copy_call(copier, &row.caller));
	row.line = symbols_call(copier->to, call)->place;
	row.caller_line = symbols_call(copier->to, row.caller)->place;
	uint32_t *id = &merged->latest_strands.items[index];
	TRY(intern_table_add(&merged->strands, &row, id));
	if (!part->strands.evidence.count)
		return NULL;
	struct merged_trend *trend = &merged->list.items[row.finding].trend;
	trend->unchecked_rise += strand->unchecked_rise;
	return merged_trend_add_samples(trend, member, *id, &part->strands.evidence.items[index]);
}

struct error *merged_findings_add(struct merged_findings *merged, uint32_t member,
				  const struct profile *part, struct call_copier *copier)
{
	VECTOR_FOR_EACH(finding, &part->separate_findings)
		TRY(add_finding(merged, member, part, finding, copier));
	TRY(VECTOR_EXTEND(&merged->latest_strands, part->strands.table.count));
	for (uint32_t index = 0; index < part->strands.table.count; index++)
		TRY(add_strand(merged, member, part, index, copier));
	merged->rss_rise += part->strands.rss_rise;
	return NULL;
}

/* A site grows at the sum of its parts' rates, or else has the verdict of its largest part. */
struct error *merged_findings_add_site(struct merged_findings *merged, uint32_t id,
				       const struct profile *part,
				       const struct profile_entry *entry)
{
	struct profile *profile = merged->profile;
	TRY(VECTOR_EXTEND(&merged->sites, (size_t)id + 1));
	TRY(VECTOR_EXTEND(&profile->verdicts, (size_t)id + 1));
	struct merged_site *site = &merged->sites.items[id];
	struct verdict *verdict = &profile->verdicts.items[id];
	site->strand = merged_findings_strand(merged, part, entry);
	strand_at(merged, site->strand)->weight += entry->value + 1;
	profile->entries.items[id].verdict = id;
	profile->entries.items[id].is_in_growth |= entry->is_in_growth;
	if (verdict_is_growing(verdict))
		verdict->rate +=
			entry_is_growing(part, entry) ? entry_verdict(part, entry)->rate : 0;
	else if (entry->value >= site->largest || entry_is_growing(part, entry))
		*verdict = *entry_verdict(part, entry);
	site->largest = MAX(site->largest, entry->value);
	return NULL;
}

static struct merged_finding *finding_of(const struct merged_findings *merged,
					 const struct profile_entry *entry)
{
	return &merged->list.items[strand_at(merged, merged->sites.items[entry->details].strand)
					   ->finding];
}

static void judge_sites(struct merged_findings *merged)
{
	struct profile *profile = merged->profile;
	size_t kept = 0;
	VECTOR_FOR_EACH(entry, &profile->entries) {
		const struct merged_finding *finding = finding_of(merged, entry);
		bool grows = finding_is_growing(&finding->sum);
		entry->is_in_growth =
			grows &&
			(entry->is_in_growth ||
			 merged_trend_has_growth_in(&finding->trend,
						    merged->sites.items[entry->details].strand));
		if (!grows && entry_is_growing(profile, entry))
			profile->verdicts.items[entry->verdict] = finding->sum.verdict;
		if (entry->is_in_growth || profile->cost != COST_GROWING)
			profile->entries.items[kept++] = *entry;
	}
	profile->entries.count = kept;
}

struct error *merged_findings_judge(struct merged_findings *merged)
{
	struct rss_claims claims = { merged->rss_rise,
				     .interval =
					     merged->profile->playback->header->sample_interval };
	VECTOR_FOR_EACH(finding, &merged->list)
		TRY(merged_trend_judge_samples(&finding->trend, &claims));
	VECTOR_FOR_EACH(finding, &merged->list)
		TRY(merged_trend_conclude(&finding->trend, &claims, &finding->sum.verdict));
	judge_sites(merged);
	return NULL;
}

/* Lines move from build to build, so a finding's callers are told apart by their functions. */
static struct error *rank_callers(struct merged_findings *merged)
{
	const struct symbols *symbols = merged->profile->symbols;
	struct map firsts CLEANUP(map_deinit) = { 0 };
	for (uint32_t id = 0; id < merged->strands.count; id++) {
		struct merged_strand *strand = strand_at(merged, id);
		strand->weight = strand->caller > CALL_CUT ? strand->weight : 0;
		if (!strand->weight)
			continue;
		struct map_entry *first;
		TRY(map_insert(&firsts,
			       (uint64_t)strand->finding << 32 |
				       symbols_place(symbols, strand->caller_line)->function,
			       &first));
		first->pointer = first->pointer ?: strand;
		if (first->pointer != strand) {
			((struct merged_strand *)first->pointer)->weight += strand->weight;
			strand->weight = 0;
		}
	}
	uint64_t(*weights)[CALLERS_KEPT] AUTO_FREE = NULL;
	TRY_ALLOCATE(weights, merged->list.count);
	for (uint32_t id = 0; id < merged->strands.count; id++) {
		const struct merged_strand *strand = strand_at(merged, id);
		if (strand->weight)
			finding_add_caller(&merged->list.items[strand->finding].sum, strand->caller,
					   strand->weight, weights[strand->finding]);
	}
	return NULL;
}

static int compare_findings(const void *left_id, const void *right_id, void *context)
{
	const struct merged_findings *merged = context;
	uint32_t left = *(const uint32_t *)left_id;
	uint32_t right = *(const uint32_t *)right_id;
	return findings_compare(&merged->list.items[left].sum, &merged->list.items[right].sum)
		       ?: strcmp(merged->names.strings.items[left],
				 merged->names.strings.items[right]);
}

static struct error *list_finding(struct merged_findings *merged, uint32_t id,
				  const struct populations *populations)
{
	struct profile *profile = merged->profile;
	struct merged_finding *row = &merged->list.items[id];
	uint32_t index = profile->findings.count;
	row->sum.stack_count = row->sum.sites.count;
	profile->growth += row->sum.verdict.rate;
	profile->freed_at_shutdown += row->sum.verdict.freed_at_shutdown;
	TRY(VECTOR_PUSH(&profile->findings, row->sum));
	row->sum.sites = (id_list){ 0 };
	TRY(VECTOR_PUSH(&profile->separate_findings, row->sum));
	TRY(VECTOR_PUSH(&profile->findings.items[index].parts, index));
	TRY(VECTOR_PUSH(&profile->shares.findings,
			(struct spread){ merged->names.strings.items[id],
					 .is_pooled = row->trend.is_pooled }));
	return spread_init(&profile->shares.findings.items[index], populations, &row->trend.shares,
			   finding_is_growing(&row->sum));
}

struct error *merged_findings_list(struct merged_findings *merged)
{
	struct profile *profile = merged->profile;
	for (uint32_t index = 0; index < profile->entries.count; index++)
		TRY(VECTOR_PUSH(&finding_of(merged, &profile->entries.items[index])->sum.sites,
				index));
	TRY(rank_callers(merged));
	id_list order CLEANUP(vector_deinit) = { 0 };
	for (uint32_t id = 0; id < merged->list.count; id++) {
		if (merged->list.items[id].is_present)
			TRY(VECTOR_PUSH(&order, id));
	}
	id_list_sort_with(&order, compare_findings, merged);
	struct populations populations CLEANUP(populations_deinit) = { 0 };
	TRY(populations_init(&populations, &profile->shares));
	VECTOR_FOR_EACH(id, &order)
		TRY(list_finding(merged, *id, &populations));
	return NULL;
}
