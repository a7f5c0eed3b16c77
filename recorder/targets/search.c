#include "recorder/targets/search.h"

#include <string.h>

#include "common/spelling.h"
#include "recorder/system/path_text.h"
#include "recorder/targets/names.h"

enum { MAX_SUGGESTIONS = 3 };

#define FOR_EACH_NAME(name, names)                                                                 \
	for (const char *(name) = (const char *)(names)->bytes;                                    \
	     (name) && (name) < (const char *)(names)->bytes + (names)->size;                      \
	     (name) += strlen(name) + 1)

static struct path_text whole_name(struct search search)
{
	return path_printf("%s%s", search.typed,
			   search.is_unit ? unit_missing_suffix(search.typed) : "");
}

/* A process that has exited has no names. */
static struct error *add_names(struct search search, uint32_t pid, struct buffer *names)
{
	uint32_t tid = procfs_running_thread(pid);
	if (tid && search.is_unit)
		names_of_units(tid, names);
	else if (tid)
		names_of_process(tid, names);
	return buffer_check(names);
}

static bool has_name(const struct buffer *names, const char *wanted)
{
	FOR_EACH_NAME(name, names)
	{
		if (strcmp(name, wanted) == 0)
			return true;
	}
	return false;
}

struct error *search_run(struct search search, const struct process_tree *tree, tid_vector *pids)
{
	struct path_text wanted = whole_name(search);
	struct buffer names CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(pid, &tree->pids) {
		names.size = 0;
		TRY(add_names(search, *pid, &names));
		if (has_name(&names, wanted.text))
			TRY(VECTOR_PUSH(pids, *pid));
	}
	return NULL;
}

/* The part of a name that is compared: a unit's suffix would make all units alike. */
static struct path_text stem(struct search search, const char *name)
{
	bool has_suffix = search.is_unit && !unit_missing_suffix(name)[0];
	size_t length = has_suffix ? (size_t)(strrchr(name, '.') - name) : strlen(name);
	return path_printf("%.*s", (int)length, name);
}

/* Misspellings come first, and then names that hold the typed one. SIZE_MAX is too far. */
static size_t distance(struct search search, const char *name)
{
	struct path_text typed = stem(search, basename(search.typed));
	struct path_text candidate = stem(search, name);
	struct spelling spelling = { .typed = typed.text };
	spelling_offer(&spelling, candidate.text);
	if (spelling.best)
		return spelling.distance;
	return strlen(typed.text) >= 3 && strcasestr(candidate.text, typed.text) ? SIZE_MAX - 1
										 : SIZE_MAX;
}

/* The nearest name that has not been suggested yet, or NULL. */
static const char *find_nearest(struct search search, const struct buffer *names,
				const struct buffer *suggested)
{
	const char *nearest = NULL;
	size_t least = SIZE_MAX;
	FOR_EACH_NAME(name, names)
	{
		size_t found = has_name(suggested, name) ? SIZE_MAX : distance(search, name);
		if (found < least) {
			least = found;
			nearest = name;
		}
	}
	return nearest;
}

static const char *general_advice(struct search search, const struct buffer *names)
{
	if (search.is_unit)
		return names->size ? "see whether it is running, with systemctl status"
				   : "no process here is in a unit of systemd; give --name or -p";
	return search.typed[strspn(search.typed, "0123456789")]
		       ? "give a whole name, as ps -e shows it"
		       : "a pid goes with -p";
}

struct error *search_explain_failure(struct search search, const struct process_tree *tree)
{
	struct buffer names CLEANUP(buffer_deinit) = { 0 };
	VECTOR_FOR_EACH(pid, &tree->pids)
		TRY(add_names(search, *pid, &names));

	struct buffer suggested CLEANUP(buffer_deinit) = { 0 };
	struct buffer advice CLEANUP(buffer_deinit) = { 0 };
	for (int count = 0; count < MAX_SUGGESTIONS; count++) {
		const char *name = find_nearest(search, &names, &suggested);
		if (!name)
			break;
		buffer_put(&suggested, name, strlen(name) + 1);
		buffer_printf(&advice, "%s %s", count ? " or" : "did you mean", name);
	}
	buffer_printf(&advice, "%s", advice.size ? "?" : general_advice(search, &names));
	TRY(buffer_check(&advice));
	return error_create("no process %s '%s': %s",
			    search.is_unit ? "runs in the unit" : "is named",
			    whole_name(search).text, (const char *)advice.bytes);
}
