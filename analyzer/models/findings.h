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

/* Growth leads by its rate, then what is lost, what may be growth by its rise, and the rest. */
int findings_compare(const struct finding *left, const struct finding *right);

/* Sorts them, and drops those that repeat. */
MUST_CHECK struct error *ids_keep_distinct(id_list *ids);
