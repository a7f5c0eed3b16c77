#include "analyzer/symbols/demangler.h"

#include <signal.h>
#include <sys/time.h>

#include "analyzer/symbols/jit_names.h"
#include "analyzer/symbols/locate/worker.h"
#include "common/cursor.h"
#include "common/demangle.h"

enum {
	/* This is processor time, of which the longest real name takes a few thousandths. */
	MICROSECONDS_PER_NAME = 250000,
	MOST_FAILURES = 8,
};

struct batch {
	const char *const *symbols;
	size_t count;
};

void demangler_deinit(struct demangler *demangler)
{
	vector_deinit(&demangler->names);
	buffer_deinit(&demangler->text);
}

/* The answer is the names in turn, up to the one that ended the worker. */
static struct error *demangle_batch(void *context, struct buffer *answer)
{
	const struct batch *batch = context;
	struct buffer name CLEANUP(buffer_deinit) = { 0 };
	struct itimerval limit = { .it_value.tv_usec = MICROSECONDS_PER_NAME };
	signal(SIGVTALRM, SIG_DFL);
	for (size_t index = 0; index < batch->count; index++) {
		worker_confine(strlen(batch->symbols[index]));
		setitimer(ITIMER_VIRTUAL, &limit, NULL);
		TRY(demangle_without_limits(batch->symbols[index], &name));
		buffer_put(answer, name.bytes, name.size);
		TRY(worker_send(answer));
	}
	return NULL;
}

/* One worker serves all the strings that the catalog has gained, since a fork costs much. */
static struct error *catch_up(struct demangler *demangler, struct catalog *catalog)
{
	id_list ids CLEANUP(vector_deinit) = { 0 };
	text_list symbols CLEANUP(vector_deinit) = { 0 };
	uint32_t first = demangler->names.count;
	TRY(VECTOR_EXTEND(&demangler->names, catalog_count(catalog, TABLE_STRINGS)));
	for (uint32_t id = first; id < demangler->names.count; id++) {
		if (!demangling_is_risky(catalog_string(catalog, id)))
			continue;
		demangler->names.items[id] = id;
		TRY(VECTOR_PUSH(&ids, id));
		TRY(VECTOR_PUSH(&symbols, catalog_string(catalog, id)));
	}
	for (size_t done = 0; done < ids.count && demangler->failures < MOST_FAILURES; done++) {
		struct buffer answer CLEANUP(buffer_deinit) = { 0 };
		struct batch rest = { symbols.items + done, ids.count - done };
		error_destroy(worker_run(demangle_batch, &rest, &answer));
		TRY(buffer_check(&answer));
		struct cursor names = cursor_over(answer.bytes, answer.size);
		for (; done < ids.count && cursor_left(&names); done++)
			TRY(catalog_add_string(catalog, cursor_string(&names),
					       &demangler->names.items[ids.items[done]]));
		demangler->failures += done < ids.count;
	}
	return NULL;
}

struct error *demangler_name(struct demangler *demangler, struct catalog *catalog, uint32_t symbol,
			     uint32_t *name)
{
	if (symbol >= demangler->names.count)
		TRY(catch_up(demangler, catalog));
	uint32_t *known = &demangler->names.items[symbol];
	if (!*known) {
		TRY(demangle_safely(catalog_string(catalog, symbol), &demangler->text));
		jit_name_drop_tier(&demangler->text);
		TRY(catalog_add_string(catalog, (const char *)demangler->text.bytes, known));
	}
	*name = *known;
	return NULL;
}

struct error *demangle_safely(const char *symbol, struct buffer *name)
{
	if (!demangling_is_risky(symbol))
		return demangle(symbol, true, name);
	name->size = 0;
	error_destroy(worker_run(demangle_batch, &(struct batch){ &symbol, 1 }, name));
	if (!name->size || name->bytes[name->size - 1]) {
		name->size = 0;
		buffer_put(name, symbol, strlen(symbol) + 1);
	}
	return buffer_check(name);
}
