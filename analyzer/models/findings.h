/* Makes findings of the candidates that a profile's sites are sorted into, and ranks them. */
#pragma once

#include "analyzer/models/own_frames.h"
#include "analyzer/models/site_group.h"

/*
 * Takes the groups that are not hidden, with their own verdicts. It gives each its `finding`, and
 * takes growth back from those whose finding has none. The findings' `sites` are left empty.
 */
MUST_CHECK struct error *findings_build(struct site_groups *groups, const struct own_frames *own,
					finding_list *findings);
void findings_deinit(finding_list *findings);

/* The caller that tells most has a name, and for a named frame in a library, is outside of it. */
uint32_t telling_caller(const struct own_frames *own, uint32_t call);

/* Counts a caller, and keeps it if it is among the weightiest. `weights` starts zeroed. */
void finding_add_caller(struct finding *finding, uint32_t caller, uint64_t weight,
			uint64_t weights[CALLERS_KEPT]);

/* All but the verdict. */
void finding_add_figures(struct finding *sum, const struct finding *part);

/* Growth leads by its rate, then what is lost, what may be growth by its rise, and the rest. */
int findings_compare(const struct finding *left, const struct finding *right);

/* Sorts them, and drops those that repeat. */
MUST_CHECK struct error *ids_keep_distinct(id_list *ids);
