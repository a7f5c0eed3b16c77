#include "recorder/agent/hooks/patch_warnings.h"

#include "recorder/agent/hooks/modules.h"

enum { MAX_NAMED_FUNCTIONS = 3 };

struct subject {
	char text[sizeof(((struct preload_unseen *)NULL)->program)];
	size_t length;
};

/* What does not fit loses its start, since the end of a path says most. */
static void append(struct subject *subject, const char *text)
{
	size_t length = strlen(text);
	size_t taken = MIN(length, sizeof(subject->text) - 1 - subject->length);
	memcpy(subject->text + subject->length, text + length - taken, taken);
	subject->length += taken;
}

static void send_warning(struct subject *subject, const char *path, enum obstacle obstacle)
{
	append(subject, path && path[0] ? path : session.host.arguments[0] ?: "the program");
	session_report_unseen(obstacle, subject->text);
}

static const char *readable_name(const struct definition *definition)
{
	const struct allocator_function *function = definition->name.function;
	if (!allocator_function_is_mangled(function))
		return definition->symbol;
	return function->signature == SIGNATURE_FREE ? "operator delete" : "operator new";
}

void warn_of_verdict(const struct survey *survey, enum verdict verdict, const char *path,
		     enum obstacle obstacle)
{
	struct subject subject = { 0 };
	const char *named[MAX_NAMED_FUNCTIONS];
	size_t count = 0;
	for (size_t index = 0; index < survey->count; index++) {
		const char *name = readable_name(&survey->definitions[index]);
		bool is_new = survey->definitions[index].verdict == verdict;
		for (size_t earlier = 0; earlier < count; earlier++)
			is_new &= strcmp(named[earlier], name) != 0;
		if (!is_new)
			continue;
		if (count == MAX_NAMED_FUNCTIONS) {
			append(&subject, " and others");
			break;
		}
		append(&subject, count ? ", " : "the calls of ");
		append(&subject, named[count++] = name);
	}
	append(&subject, " in ");
	if (count)
		send_warning(&subject, path, obstacle);
}

void warn_of(const char *what, const char *path, enum obstacle obstacle)
{
	struct subject subject = { 0 };
	append(&subject, what);
	send_warning(&subject, path, obstacle);
}

void warn_of_inlined_allocator(uintptr_t caller)
{
	static bool has_warned;

	if (__atomic_exchange_n(&has_warned, true, __ATOMIC_RELAXED))
		return;
	const struct link_map *module = module_at((const void *)caller);
	warn_of("some calls of jemalloc in ", module ? module->l_name : NULL,
		OBSTACLE_PATCH_INLINED);
}
