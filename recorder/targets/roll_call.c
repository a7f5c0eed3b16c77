#include "recorder/targets/roll_call.h"

#include <string.h>

#include "common/units.h"
#include "recorder/targets/arguments.h"
#include "recorder/targets/title.h"

enum { MAX_GROUPS = 6, PIDS_IN_GROUP = 3, LABEL_LENGTH = 48 };

struct label {
	char text[LABEL_LENGTH + sizeof("...")];
};

/* The processes that have one label. */
struct group {
	struct label label;
	uint32_t first_pids[PIDS_IN_GROUP];
	size_t count;
};

static struct label read_label(uint32_t pid, enum roll_call_style style)
{
	struct label label;
	struct buffer arguments CLEANUP(buffer_deinit) = { 0 };
	struct buffer title CLEANUP(buffer_deinit) = { 0 };
	if (style == BY_TITLE)
		title_read_arguments(procfs_running_thread(pid), &arguments);
	if (arguments.size)
		quote_arguments((const char *)arguments.bytes, arguments.size, &title);
	if (!title.size || title.failed) {
		procfs_read_name(pid, label.text, sizeof(label.text));
		return label;
	}
	/* The cut does not split a character of UTF-8. */
	size_t length = MIN(title.size, (size_t)LABEL_LENGTH);
	while (length && (title.bytes[length] & 0xc0) == 0x80)
		length--;
	snprintf(label.text, sizeof(label.text), "%.*s%s", (int)length, (const char *)title.bytes,
		 length < title.size ? "..." : "");
	return label;
}

static void write_group(const struct group *group, struct buffer *text)
{
	for (size_t index = 0; index < MIN(group->count, (size_t)PIDS_IN_GROUP); index++)
		buffer_printf(text, "%s%u", text->size ? ", " : "", group->first_pids[index]);
	if (group->count > PIDS_IN_GROUP)
		buffer_printf(text, " and %s more",
			      format_count(group->count - PIDS_IN_GROUP).text);
	buffer_printf(text, " (%s)", group->label.text[0] ? group->label.text : "exited");
}

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

struct error *roll_call(tid_vector *pids, enum roll_call_style style, char **text)
{
	struct group groups[MAX_GROUPS] = { 0 };
	size_t others = 0;
	VECTOR_SORT(pids, compare_pids);
	VECTOR_FOR_EACH(pid, pids) {
		struct label label = read_label(*pid, style);
		struct group *group = groups;
		while (group < groups + MAX_GROUPS && group->count &&
		       strcmp(group->label.text, label.text) != 0)
			group++;
		if (group == groups + MAX_GROUPS) {
			others++;
			continue;
		}
		group->label = label;
		if (group->count < PIDS_IN_GROUP)
			group->first_pids[group->count] = *pid;
		group->count++;
	}

	struct buffer list CLEANUP(buffer_deinit) = { 0 };
	for (size_t index = 0; index < MAX_GROUPS && groups[index].count; index++)
		write_group(&groups[index], &list);
	if (others)
		buffer_printf(&list, " and %s", format_counted(others, "other").text);
	buffer_put_byte(&list, '\0');
	TRY(buffer_check(&list));
	*text = (char *)TAKE(list.bytes);
	return NULL;
}
