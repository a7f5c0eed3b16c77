#include "analyzer/models/finding_changes.h"

#include <string.h>

#include "analyzer/models/name_tree.h"
#include "common/hash.h"

/* The same leak grows so many times faster on a faster machine, or under a heavier load. */
enum { MOST_FASTER = 4 };

static bool has_lines(const struct profile *profile)
{
	const struct symbols *symbols = profile->symbols;
	VECTOR_FOR_EACH(finding, &profile->separate_findings) {
		const struct call *node = symbols_call(symbols, finding->call);
		if (node->depth && symbols_place(symbols, node->place)->line)
			return true;
	}
	return false;
}

static const char *name_of(const struct symbols *symbols, uint32_t call, bool knows_inlining)
{
	CALL_FOR_EACH(node, symbols, call) {
		if (knows_inlining || !symbols_place(symbols, node->place)->inlined)
			return call_function(symbols, node)->distinct_name;
	}
	return EMPTY_STACK_NAME;
}

struct matched_name matched_name_of(const struct symbols *symbols, uint32_t call)
{
	const char *name = name_of(symbols, call, true);
	return (struct matched_name){ name, length_without_suffix(name) };
}

static uint64_t hash_of_name(const struct symbols *symbols, uint32_t call)
{
	struct matched_name name = matched_name_of(symbols, call);
	return hash_bytes(name.text, name.length);
}

/* With one caller, a wrapper does not show as one. The other trace may know better. */
static uint32_t call_to_match(const struct symbols *symbols, const struct finding *finding,
			      const struct map *relays)
{
	bool is_relay = finding->caller_count == 1 &&
			map_find(relays, hash_of_name(symbols, finding->call));
	return is_relay ? finding->callers[0] : finding->call;
}

static uint64_t hash_of_type(const struct profile *profile, const struct holder *holder)
{
	const char *name = symbols_string(profile->symbols, holder->title.type);
	return hash_bytes(name, strlen(name));
}

static struct error *compare_unrecorded(struct finding_changes *changes,
					struct profile *const profiles[SIDES])
{
	const struct holder_tree *before = &profiles[BEFORE]->holders;
	struct map types CLEANUP(map_deinit) = { 0 };
	for (uint32_t id = 1; id < before->holders.count; id++) {
		if (holder_at(before, id)->is_lost)
			TRY(map_set(&types, hash_of_type(profiles[BEFORE], holder_at(before, id)),
				    0));
	}
	changes->excuses_unrecorded = sum_of_lost(profiles[BEFORE]->scans.unrecorded).blocks;
	VECTOR_FOR_EACH(loss, &profiles[AFTER]->unrecorded_losses)
		changes->excuses_unrecorded &=
			!!map_find(&types, hash_of_type(profiles[AFTER], loss));
	return NULL;
}

struct error *finding_changes_init(struct finding_changes *changes,
				   struct profile *const profiles[SIDES])
{
	/* One build's debug files may be gone. */
	bool knows_inlining = has_lines(profiles[BEFORE]) == has_lines(profiles[AFTER]);
	for (int side = BEFORE; side < SIDES; side++) {
		const struct profile *other = profiles[side == BEFORE ? AFTER : BEFORE];
		struct map relays CLEANUP(map_deinit) = { 0 };
		VECTOR_FOR_EACH(finding, &other->separate_findings) {
			if (finding->relay)
				TRY(map_set(&relays, hash_of_name(other->symbols, finding->relay),
					    0));
		}
		VECTOR_FOR_EACH(finding, &profiles[side]->separate_findings) {
			if (profiles[side]->cost == COST_GROWING && !finding_is_growing(finding))
				continue;
			uint32_t call = call_to_match(profiles[side]->symbols, finding, &relays);
			const char *name = name_of(profiles[side]->symbols, call, knows_inlining);
			uint32_t id;
			TRY(string_table_add(&changes->names, name, length_without_suffix(name),
					     &id));
			TRY(VECTOR_EXTEND(&changes->rows, (size_t)id + 1));
			if (side == AFTER)
				TRY(VECTOR_PUSH(&changes->row_of_finding, id));
			struct finding_change *row = &changes->rows.items[id];
			row->function = changes->names.strings.items[id];
			uint64_t freed = finding->verdict.freed_at_shutdown;
			uint64_t bytes =
				finding->bytes + (profiles[side]->cost == COST_GROWING ? freed : 0);
			row->bytes[side] += bytes;
			row->growing_bytes[side] += finding_is_growing(finding) ? bytes : 0;
			row->outlasts_shutdown[side] |= finding_is_growing(finding) && !freed;
			row->rate[side] += finding->verdict.rate;
			row->is_growing[side] |= finding_is_growing(finding);
			row->is_present[side] = true;
			row->may_be_lost[side] |= finding_may_be_lost(finding);
			row->variance[side] += finding->variance;
			row->uncertain |= finding->uncertain;
		}
	}
	return compare_unrecorded(changes, profiles);
}

void finding_changes_deinit(struct finding_changes *changes)
{
	string_table_deinit(&changes->names);
	vector_deinit(&changes->rows);
	vector_deinit(&changes->row_of_finding);
}

bool finding_change_excuses(const struct finding_change *change, const struct finding *finding)
{
	if (!finding_is_growing(finding))
		return change->is_present[BEFORE];
	return change->is_growing[BEFORE] &&
	       change->rate[AFTER] <= MOST_FASTER * change->rate[BEFORE] &&
	       (change->outlasts_shutdown[BEFORE] || finding->verdict.freed_at_shutdown);
}

bool finding_is_in_baseline(const struct finding_changes *changes, const struct profile *after,
			    const struct finding *finding)
{
	VECTOR_FOR_EACH(index, &finding->parts) {
		const struct finding *part = &after->separate_findings.items[*index];
		const struct finding_change *change = finding_change_of(changes, *index);
		if (!finding_change_excuses(change, part) ||
		    (classes_have_loss(&part->classes) && !change->may_be_lost[BEFORE]))
			return false;
	}
	return true;
}

uint64_t profile_length(const struct profile *profile)
{
	const struct playback *playback = profile->playback;
	uint64_t start = playback_start(playback);
	return playback_end(playback) -
	       (cost_is_of_leaks(profile->cost) ? MIN(playback->selection.from, start) : start);
}

bool lengths_differ(struct profile *const profiles[SIDES])
{
	uint64_t shorter = MIN(profile_length(profiles[BEFORE]), profile_length(profiles[AFTER]));
	uint64_t longer = MAX(profile_length(profiles[BEFORE]), profile_length(profiles[AFTER]));
	return shorter >= SHORTEST_JUDGED_LIFE && longer - shorter > shorter / 10;
}

/* A helper that runs on says nothing of a job that has ended. */
static bool was_cut_off(const struct profile *profile)
{
	bool grows = false;
	VECTOR_FOR_EACH(finding, &profile->separate_findings) {
		if (finding_is_growing(finding) && finding->is_running)
			return true;
		grows |= finding_is_growing(finding);
	}
	return !grows && profile->is_running;
}

double scale_of_before(struct profile *const profiles[SIDES])
{
	if (!lengths_differ(profiles) || profiles[AFTER]->cost == COST_PEAK ||
	    (!was_cut_off(profiles[BEFORE]) && !was_cut_off(profiles[AFTER])))
		return 1;
	return (double)profile_length(profiles[AFTER]) / (double)profile_length(profiles[BEFORE]);
}

uint64_t change_margin(struct profile *const profiles[SIDES], const double variances[SIDES],
		       double scale, double step)
{
	for (int side = BEFORE; side < SIDES && profiles[side]->unit == UNIT_BYTES; side++)
		step = fmax(step, (double)profiles[side]->playback->header->sample_interval);
	return margin_of_error(scale * scale * variances[BEFORE] + variances[AFTER], step);
}

uint64_t finding_changes_new_bytes(const struct finding_changes *changes,
				   struct profile *const profiles[SIDES])
{
	double scale = scale_of_before(profiles);
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(change, &changes->rows) {
		uint64_t more = round_unsigned((double)change->bytes[AFTER] -
					       (double)change->bytes[BEFORE] -
					       finding_change_of_length(change, scale));
		if (!change->is_present[BEFORE] ||
		    more > change_margin(profiles, change->variance, scale, 1))
			bytes += more;
	}
	return bytes;
}
