#include "analyzer/views/text/suppression_file.h"

#include <string.h>

#include "analyzer/emit/text.h"
#include "analyzer/models/name_tree.h"
#include "analyzer/views/text/finding_words.h"

/* What would end the pattern or the line, or start a comment, is left to a wildcard. */
static void write_pattern(const char *name, FILE *file)
{
	size_t length = length_without_suffix(name);
	fputs("leak:^", file);
	for (size_t at = 0; at < length; at++) {
		unsigned char byte = name[at];
		bool is_special = byte < ' ' || byte > '~' || byte == '$' ||
				  (byte == '#' && at && name[at - 1] == ' ');
		putc(is_special ? '*' : byte, file);
	}
	fputs(name[length] ? "*\n" : "$\n", file);
}

/* Maps each function that has led to another's finding to one such. */
static struct error *find_callers(const struct profile *profile, struct map *callees)
{
	VECTOR_FOR_EACH(finding, &profile->findings) {
		const struct function *own = NULL;
		CALL_FOR_EACH(node, profile->symbols, finding->call) {
			const struct function *function = call_function(profile->symbols, node);
			own = own ?: function;
			if (function->name_id != own->name_id)
				TRY(map_set(callees, function->name_id, (uintptr_t)own->name));
		}
	}
	return NULL;
}

struct error *suppression_file_write(struct profile *profile, bool only_growing, FILE *file)
{
	struct map written CLEANUP(map_deinit) = { 0 };
	struct map callees CLEANUP(map_deinit) = { 0 };
	TRY(find_callers(profile, &callees));
	fputs("# A line hides every leak that has its function anywhere in the stack.\n", file);
	VECTOR_FOR_EACH(finding, &profile->findings) {
		if (only_growing && !finding_is_growing(finding))
			continue;
		if (finding->call <= CALL_CUT) {
			TRY(warnings_add(&profile->warnings, WARNING_LOUD,
					 "no suppression can name a block that has no stack"));
			continue;
		}
		const struct function *function = call_function(
			profile->symbols, symbols_call(profile->symbols, finding->call));
		if (map_find(&written, function->name_id))
			continue;
		TRY(map_set(&written, function->name_id, 0));
		struct frame_words words = frame_words_of(profile->symbols, finding->call);
		putc('\n', file);
		text_line(file, "# %s, %s: %s",
			  words.place.text[0] ? words.place.text : words.name.text,
			  format_size(finding->bytes).text, finding_state(finding).text);
		write_pattern(function->name, file);
		const char *callee = map_get_pointer(&callees, function->name_id);
		if (callee || strcmp(function->name, "main") == 0)
			TRY(warnings_add(&profile->warnings, WARNING_LOUD,
					 "the suppression for %s also hides all that it calls%s%s; "
					 "--baseline hides less",
					 ABBREVIATED(function->name), callee ? ", such as " : "",
					 callee ? ABBREVIATED(callee) : ""));
	}
	return NULL;
}
