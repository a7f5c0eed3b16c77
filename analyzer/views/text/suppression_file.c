#include "analyzer/views/text/suppression_file.h"

#include <ctype.h>
#include <string.h>

#include "analyzer/emit/text.h"
#include "analyzer/models/patterns.h"
#include "analyzer/symbols/library_names.h"
#include "analyzer/views/text/finding_words.h"
#include "common/safe_text.h"

/* What would end the pattern or the line, or start a comment, is left to a wildcard. */
static void write_pattern(const struct function *function, FILE *file)
{
	const char *name = function->distinct_name;
	fputs("leak:^", file);
	for (const char *at = name, *end = name + function_pattern_length(function); at < end;) {
		const char *start = at;
		uint32_t character = utf8_next(&at);
		if (!character_is_safe(character) || character == '$' ||
		    (character == '#' && start > name && start[-1] == ' '))
			putc('*', file);
		else
			fwrite(start, 1, at - start, file);
	}
	fputs("$\n", file);
}

/* Parameters do not count, since ^*(int)$ would hide every function that has them. */
static bool has_literal_text(const struct function *function)
{
	struct name_path path = name_path_of(function->name);
	size_t length = MIN((size_t)(path.start - function->name) + path.length,
			    function_pattern_length(function));
	for (const char *at = function->name; at < function->name + length;) {
		uint32_t character = utf8_next(&at);
		if (character > '~' ? character_is_safe(character) : isalnum((int)character))
			return true;
	}
	return false;
}

static void write_comment(const struct symbols *symbols, const struct finding *finding, FILE *file)
{
	struct frame_words words = frame_words_of(symbols, finding->call);
	uint64_t freed = finding->verdict.freed_at_shutdown;
	text_line(file, "# %s, %s%s: %s", words.place.text[0] ? words.place.text : words.name.text,
		  format_size(finding->bytes + freed).text, freed ? " at the shutdown" : "",
		  finding_state(finding).text);
}

/* Functions that one line stands for have the same key, since the catalog has each text once. */
static uintptr_t key_of(const struct function *function)
{
	return (uintptr_t)function->distinct_name;
}

/* Maps each function that has led to another's finding to one such. */
static struct error *find_callers(const struct profile *profile, struct map *callees)
{
	VECTOR_FOR_EACH(finding, &profile->separate_findings) {
		const struct function *own = NULL;
		CALL_FOR_EACH(node, profile->symbols, finding->call) {
			const struct function *function = call_function(profile->symbols, node);
			own = own ?: function;
			if (key_of(function) != key_of(own))
				TRY(map_set(callees, key_of(function), (uintptr_t)own->name));
		}
	}
	return NULL;
}

/* Without a scan, any finding may be the one that a later scan calls lost. */
static bool is_wanted(const struct profile *profile, const struct finding *finding,
		      struct wanted_findings wanted)
{
	return wanted.all || (wanted.growing && finding_is_growing(finding)) ||
	       (wanted.lost &&
		(classes_have_loss(&finding->classes) || !profile_has_scan(profile)));
}

struct error *suppression_file_write(struct profile *profile, struct wanted_findings wanted,
				     FILE *file)
{
	struct map written CLEANUP(map_deinit) = { 0 };
	struct map callees CLEANUP(map_deinit) = { 0 };
	TRY(find_callers(profile, &callees));
	fputs("# A line hides every leak that has its function anywhere in the stack.\n", file);
	VECTOR_FOR_EACH(finding, &profile->separate_findings) {
		if (!is_wanted(profile, finding, wanted))
			continue;
		if (finding->call <= CALL_CUT) {
			TRY(warnings_add(&profile->warnings, WARNING_LOUD,
					 "no suppression can name a block that has no stack"));
			continue;
		}
		const struct function *function = function_of_call(profile->symbols, finding->call);
		if (map_find(&written, key_of(function)))
			continue;
		TRY(map_set(&written, key_of(function), 0));
		if (!finding->has_own_frame || !has_literal_text(function)) {
			TRY(warnings_add(
				&profile->warnings, WARNING_LOUD,
				"no suppression is written for %s: %s, so a line would hide "
				"other leaks too; use --baseline",
				ABBREVIATED(function->name),
				finding->has_own_frame
					? "a pattern cannot spell its name"
					: "its stack has no frame of the program's own"));
			continue;
		}
		putc('\n', file);
		write_comment(profile->symbols, finding, file);
		write_pattern(function, file);
		const char *callee = map_get_pointer(&callees, key_of(function));
		if (callee || strcmp(function->name, "main") == 0)
			TRY(warnings_add(&profile->warnings, WARNING_LOUD,
					 "the suppression for %s also hides all that it calls%s%s; "
					 "--baseline hides less",
					 ABBREVIATED(function->name), callee ? ", such as " : "",
					 callee ? ABBREVIATED(callee) : ""));
	}
	return NULL;
}
