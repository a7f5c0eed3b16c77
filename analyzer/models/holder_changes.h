/*
 * How much each holder has changed since earlier scans.
 *
 * The two trees cannot be compared by title. After an attach, old blocks get a likely origin once
 * new ones are beside them, and the tree then folds in another way. So the unfolded branches are
 * paired by path, type and size, and the earlier bytes are added up in the later tree.
 */
#pragma once

#include "analyzer/models/holder_tree.h"

/* The change of a holder whose earlier blocks cannot be told. A root's is always known. */
#define CHANGE_UNKNOWN INT64_MIN

/* In bytes, by holder. */
typedef VECTOR(int64_t) holder_changes;

MUST_CHECK struct error *holder_changes_measure(holder_changes *changes,
						const struct holder_tree *now,
						const struct holder_tree *before);
