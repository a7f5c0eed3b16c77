#include "analyzer/models/holder_changes.h"

#include "common/hash.h"

/* A change is known if the bytes that are in doubt are at most one in so many of it. */
enum { LARGEST_DOUBT = 20 };

/* What two branches under paired parents must share, in the order in which it is tried. */
enum likeness {
	SAME_TITLE_AND_SIZE,
	/* These also take the same type. */
	SAME_CHUNK, /* an unrecorded block has the size of its chunk, not the one asked for */
	SAME_FUNCTION,
	SAME_SIZE_CLASS, /* a quarter of an octave, by which the recorder groups large blocks */
	SAME_TYPE, /* a table's size changes as it grows */
};

struct branch_state {
	uint32_t first_child;
	uint32_t next_sibling;
	uint32_t partner; /* the branch of the other tree, or 0 */
	/* The later holder that gets an earlier branch's bytes, or has a later one's strays. */
	uint32_t holder;
	/* For a branch without a counterpart, the key of the stray bytes that it may match, or 0.
	 */
	uint64_t stray_key;
};

struct side {
	const struct holder_tree *tree;
	VECTOR(struct branch_state) states;
};

struct matching {
	struct side now;
	struct side before;
	struct map strays; /* earlier bytes that have no place in the later tree */
	/* By later holder: */
	VECTOR(uint64_t) earlier;
	VECTOR(uint64_t) doubts;
};

static void matching_deinit(struct matching *matching)
{
	vector_deinit(&matching->now.states);
	vector_deinit(&matching->before.states);
	map_deinit(&matching->strays);
	vector_deinit(&matching->earlier);
	vector_deinit(&matching->doubts);
}

static const struct branch *branch_at(const struct side *side, uint32_t id)
{
	return (const struct branch *)side->tree->branches.rows + id;
}

static struct error *link_branches(struct side *side)
{
	TRY(VECTOR_EXTEND(&side->states, side->tree->branches.count));
	for (uint32_t id = 1; id < side->states.count; id++) {
		struct branch_state *parent = &side->states.items[branch_at(side, id)->parent];
		side->states.items[id].next_sibling = parent->first_child;
		parent->first_child = id;
	}
	return NULL;
}

/* Keys are never 0. */
static uint64_t key_of(struct holder_title title, uint64_t one, uint64_t other)
{
	const uint64_t words[] = { hash_bytes(&title, sizeof(title)), one, other };
	return hash_bytes(words, sizeof(words)) | 1;
}

static uint64_t likeness_key(const struct branch *branch, enum likeness likeness)
{
	enum { CHUNK_HEADER = 8, CHUNK_STEP = 16, LEAST_USABLE = 24 };

	struct holder_title type = { .type = branch->title.type };
	int zeros = __builtin_clzll(branch->size | 1);
	switch (likeness) {
	case SAME_TITLE_AND_SIZE:
		return key_of(branch->title, branch->image, branch->size);
	case SAME_CHUNK:
		return key_of(type,
			      (MAX(branch->size, LEAST_USABLE) + CHUNK_HEADER - 1) / CHUNK_STEP, 0);
	case SAME_FUNCTION:
		return key_of(type, branch->title.function, 0);
	case SAME_SIZE_CLASS:
		return key_of(type, zeros, branch->size << zeros >> 61);
	default:
		return key_of(type, 0, 0);
	}
}

/* Maps each key to the unpaired child that has it, or to 0 if several do. */
static struct error *list_unpaired(const struct side *side, uint32_t parent, enum likeness likeness,
				   struct map *unpaired)
{
	const struct branch_state *states = side->states.items;
	for (uint32_t id = states[parent].first_child; id; id = states[id].next_sibling) {
		const struct branch *branch = branch_at(side, id);
		if (states[id].partner || (likeness == SAME_FUNCTION && !branch->title.function))
			continue;
		uint64_t key = likeness_key(branch, likeness);
		TRY(map_set(unpaired, key, map_find(unpaired, key) ? 0 : id));
	}
	return NULL;
}

struct candidates {
	struct map later;
	struct map earlier;
};

static void candidates_deinit(struct candidates *candidates)
{
	map_deinit(&candidates->later);
	map_deinit(&candidates->earlier);
}

/* Takes a later branch that has a partner. */
static struct error *add_candidates(const struct matching *matching, uint32_t parent,
				    enum likeness likeness, struct candidates *candidates)
{
	TRY(list_unpaired(&matching->now, parent, likeness, &candidates->later));
	return list_unpaired(&matching->before, matching->now.states.items[parent].partner,
			     likeness, &candidates->earlier);
}

static void pair_candidates(struct matching *matching, const struct candidates *candidates,
			    enum likeness likeness)
{
	MAP_FOR_EACH(entry, &candidates->later) {
		const struct map_entry *found = map_find(&candidates->earlier, entry->key);
		if (!entry->value || !found || !found->value)
			continue;
		/* Two origins that differ outweigh a loose likeness. */
		uint32_t one = branch_at(&matching->now, entry->value)->title.function;
		uint32_t other = branch_at(&matching->before, found->value)->title.function;
		if (likeness > SAME_FUNCTION && one && other && one != other)
			continue;
		matching->now.states.items[entry->value].partner = found->value;
		matching->before.states.items[found->value].partner = entry->value;
	}
}

static struct error *pair_children(struct matching *matching, uint32_t parent)
{
	/* Roots go by their names alone. */
	enum likeness last = parent ? SAME_TYPE : SAME_TITLE_AND_SIZE;
	for (enum likeness likeness = 0; likeness <= last; likeness++) {
		struct candidates candidates CLEANUP(candidates_deinit) = { 0 };
		TRY(add_candidates(matching, parent, likeness, &candidates));
		pair_candidates(matching, &candidates, likeness);
	}
	return NULL;
}

/* A table that grows can join other blocks of its new size, and takes its contents along. */
static struct error *pair_grandchildren(struct matching *matching, uint32_t id)
{
	const struct branch_state *states = matching->now.states.items;
	struct candidates cousins CLEANUP(candidates_deinit) = { 0 };
	for (uint32_t child = states[id].first_child; child; child = states[child].next_sibling) {
		if (!states[child].partner)
			continue;
		TRY(pair_children(matching, child));
		TRY(add_candidates(matching, child, SAME_SIZE_CLASS, &cousins));
	}
	pair_candidates(matching, &cousins, SAME_SIZE_CLASS);
	return NULL;
}

static struct error *pair_branches(struct matching *matching)
{
	TRY(pair_children(matching, 0));
	for (uint32_t id = 1; id < matching->now.states.count; id++) {
		if (!matching->now.states.items[id].partner)
			continue;
		TRY(pair_children(matching, id));
		TRY(pair_grandchildren(matching, id));
	}
	return NULL;
}

static uint64_t stray_key_of(const struct branch *branch, uint32_t parent_holder)
{
	return key_of((struct holder_title){ .type = branch->title.type }, branch->image,
		      parent_holder);
}

/* A branch without a partner goes by its title. Failing that, it counts in its parent alone. */
static struct error *place_earlier_bytes(struct matching *matching)
{
	const struct side *now = &matching->now;
	struct map by_title CLEANUP(map_deinit) = { 0 };
	for (uint32_t id = 1; id < now->states.count; id++) {
		const struct branch *branch = branch_at(now, id);
		TRY(map_set(&by_title,
			    key_of(branch->title, branch_at(now, branch->parent)->holder, 0),
			    branch->holder));
	}
	for (uint32_t id = 1; id < matching->before.states.count; id++) {
		const struct branch *branch = branch_at(&matching->before, id);
		struct branch_state *state = &matching->before.states.items[id];
		const struct branch_state *parent = &matching->before.states.items[branch->parent];
		const struct map_entry *titled =
			map_find(&by_title, key_of(branch->title, parent->holder, 0));
		if (state->partner) {
			state->holder = branch_at(now, state->partner)->holder;
		} else if (titled && !parent->stray_key) {
			state->holder = titled->value;
		} else {
			state->holder = parent->holder;
			state->stray_key =
				parent->stray_key ?: stray_key_of(branch, parent->holder);
			struct map_entry *stray;
			TRY(map_insert(&matching->strays, state->stray_key, &stray));
			scan_sum_add(&stray->value, branch->bytes);
		}
		scan_sum_add(&matching->earlier.items[state->holder], branch->bytes);
	}
	for (uint32_t id = now->tree->holders.count - 1; id; id--)
		scan_sum_add(&matching->earlier.items[holder_at(now->tree, id)->parent],
			     matching->earlier.items[id]);
	return NULL;
}

/*
 * A later branch without a partner is new, unless stray bytes lie beside it: those may be its own.
 * They count in the holder above it, so only the holders between the two are in doubt.
 */
static void spread_doubts(struct matching *matching)
{
	const struct side *now = &matching->now;
	for (uint32_t id = 1; id < now->states.count; id++) {
		const struct branch *branch = branch_at(now, id);
		struct branch_state *state = &now->states.items[id];
		const struct branch_state *parent = &now->states.items[branch->parent];
		if (state->partner || !branch->parent)
			continue;
		uint32_t above =
			parent->stray_key ? parent->holder : branch_at(now, branch->parent)->holder;
		uint64_t key = parent->stray_key ?: stray_key_of(branch, above);
		const struct map_entry *stray = map_find(&matching->strays, key);
		if (!stray)
			continue;
		state->stray_key = key;
		state->holder = above;
		for (uint32_t holder = branch->holder; holder != above;) {
			uint32_t *lower = holder > above ? &holder : &above;
			scan_sum_add(&matching->doubts.items[*lower], stray->value);
			*lower = holder_at(now->tree, *lower)->parent;
		}
	}
}

struct error *holder_changes_measure(holder_changes *changes, const struct holder_tree *now,
				     const struct holder_tree *before)
{
	struct matching matching CLEANUP(matching_deinit) = { .now.tree = now,
							      .before.tree = before };
	TRY(link_branches(&matching.now));
	TRY(link_branches(&matching.before));
	TRY(VECTOR_EXTEND(&matching.earlier, now->holders.count));
	TRY(VECTOR_EXTEND(&matching.doubts, now->holders.count));
	TRY(pair_branches(&matching));
	TRY(place_earlier_bytes(&matching));
	spread_doubts(&matching);
	for (uint32_t id = 0; id < now->holders.count; id++) {
		int64_t change =
			(int64_t)(holder_at(now, id)->total.bytes - matching.earlier.items[id]);
		bool is_known =
			matching.doubts.items[id] <= (uint64_t)llabs(change) / LARGEST_DOUBT;
		TRY(VECTOR_PUSH(changes, is_known ? change : CHANGE_UNKNOWN));
	}
	return NULL;
}
