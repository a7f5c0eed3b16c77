/* Looks for the processes of one --name or --unit. */
#pragma once

#include "recorder/targets/process_tree.h"

struct search {
	const char *typed;
	bool is_unit;
};

/* Appends the running processes that match, whoever owns them. */
MUST_CHECK struct error *search_run(struct search search, const struct process_tree *tree,
				    tid_vector *pids);

/* The error for a search that has found nothing, with the names that come nearest. */
MUST_CHECK struct error *search_explain_failure(struct search search,
						const struct process_tree *tree);
