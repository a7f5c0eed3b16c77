#include "recorder/sources/counters/config.h"

#include <string.h>

enum { MAX_REQUESTS = 256 };

/* The colon after a file's name, or NULL. Colons in a C++ name are paired, or in an ABI tag. */
static const char *find_separator(const char *text)
{
	for (const char *at = text; (at = strchr(at, ':')); at += strspn(at, ":")) {
		bool in_tag = at - text >= 4 && strncmp(at - 4, "[abi", 4) == 0;
		if (at[1] != ':' && !in_tag)
			return at;
	}
	return NULL;
}

static struct error *parse(const char *text, struct count_request *request)
{
	static const char *const prefixes[] = {
		[COUNT_KERNEL] = "kernel:", [COUNT_BPF] = "bpf:", [COUNT_USER] = "user:"
	};

	*request = (struct count_request){ .text = text };
	for (size_t kind = 0; kind < ARRAY_LENGTH(prefixes); kind++) {
		if (strncmp(text, prefixes[kind], strlen(prefixes[kind])) == 0) {
			request->kind = kind;
			request->name = text + strlen(prefixes[kind]);
		}
	}
	if (!request->name || strchr(text, '\n'))
		return error_create("'%s' is not kernel:FUNC, bpf:ID_OR_NAME or user:[FILE:]FUNC",
				    text);
	const char *file = request->name;
	const char *separator = request->kind == COUNT_USER ? find_separator(file) : NULL;
	request->name = separator ? separator + 1 : request->name;
	if (!request->name[0] || separator == file)
		return error_create("'%s' lacks a name after a colon", text);
	request->file = separator ? strndup(file, separator - file) : NULL;
	return separator && !request->file ? error_no_memory() : NULL;
}

struct error *count_requests_add(count_requests *requests, const char *text)
{
	VECTOR_FOR_EACH(request, requests) {
		if (strcmp(request->text, text) == 0)
			return NULL;
	}
	if (requests->count == MAX_REQUESTS)
		return error_create("at most %d functions can be counted at once", MAX_REQUESTS);
	TRY(VECTOR_RESERVE(requests, requests->count + 1));
	TRY(parse(text, &requests->items[requests->count]));
	requests->count++;
	return NULL;
}

void count_requests_deinit(count_requests *requests)
{
	VECTOR_FOR_EACH(request, requests)
		free(request->file);
	vector_deinit(requests);
}

bool count_requests_have(const count_requests *requests, enum count_kind kind)
{
	VECTOR_FOR_EACH(request, requests) {
		if (request->kind == kind)
			return true;
	}
	return false;
}
