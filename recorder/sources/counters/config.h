/* What the counters source is to count. */
#pragma once

#include <stdbool.h>

#include "common/vector.h"

enum count_kind { COUNT_KERNEL, COUNT_BPF, COUNT_USER };

/* A function whose calls are counted: kernel:FUNC, bpf:ID_OR_NAME or user:[FILE:]FUNC. */
struct count_request {
	const char *text; /* all of it, which is also its label in the trace */
	enum count_kind kind;
	char *file; /* or NULL */
	const char *name;
};

typedef VECTOR(struct count_request) count_requests;

struct counters_config {
	count_requests functions;
	/* Each names perf events, joined by commas. Without any, calls get the usual counters. */
	VECTOR(const char *) lists;
};

/* Adds a request unless it is there already. The request points into the text. */
MUST_CHECK struct error *count_requests_add(count_requests *requests, const char *text);
void count_requests_deinit(count_requests *requests);

bool count_requests_have(const count_requests *requests, enum count_kind kind);
