#include "recorder/targets/choice.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>

#include "common/string_printf.h"
#include "recorder/system/path_text.h"
#include "recorder/system/user.h"
#include "recorder/targets/roll_call.h"
#include "recorder/targets/search.h"

/* Each text goes before or after the list of processes. */
static const struct {
	const char *before;
	const char *after;
} omissions[OMISSION_COUNT] = {
	[OMITTED_CHILD] = { NOTE_OF_CHILDREN, "add --children to record them" },
	[OMITTED_FOREIGN] = { "processes that are another user's, or protected, are left out: ",
			      "those take root or CAP_SYS_PTRACE" },
	[OMITTED_32_BIT] = { "32-bit programs are left out: ", "only 64-bit ones can be traced" },
	[OMITTED_ANCESTOR] = { "the processes that started the recorder are left out: ",
			       "only -p takes those" },
};

void choice_deinit(struct choice *choice)
{
	vector_deinit(&choice->taken);
	for (int omission = 0; omission < OMISSION_COUNT; omission++)
		vector_deinit(&choice->omitted[omission]);
}

static size_t count_searches(const struct target_config *config)
{
	return config->names.count + config->units.count;
}

static struct search get_search(const struct target_config *config, size_t index)
{
	return index < config->names.count
		       ? (struct search){ config->names.items[index], false }
		       : (struct search){ config->units.items[index - config->names.count], true };
}

static bool is_foreign(uint32_t tid)
{
	struct path_text maps = path_printf("/proc/%u/maps", tid);
	int file AUTO_CLOSE = open(maps.text, O_RDONLY | O_CLOEXEC);
	if (file < 0)
		return errno == EACCES || errno == EPERM;
	/* Anyone can open a kernel thread's maps, and CAP_PERFMON may open all others. */
	struct stat status;
	return fstat(file, &status) == 0 && status.st_uid != geteuid() &&
	       !has_capability(CAP_SYS_PTRACE);
}

/* The list in which the process belongs, or NULL if it has exited. */
static tid_vector *sort_out(struct choice *choice, const struct process_tree *tree, uint32_t pid)
{
	uint32_t tid = procfs_running_thread(pid);
	if (!tid)
		return NULL;
	if (map_find(&tree->ancestors, pid))
		return &choice->omitted[OMITTED_ANCESTOR];
	/* The files of a process that is exiting belong to root. */
	if (is_foreign(tid))
		return procfs_running_thread(pid) ? &choice->omitted[OMITTED_FOREIGN] : NULL;
	return procfs_is_32_bit(tid) ? &choice->omitted[OMITTED_32_BIT] : &choice->taken;
}

/* `seen` is the set of pids that need no more thought. */
static struct error *consider(struct choice *choice, const struct process_tree *tree, uint32_t pid,
			      struct map *seen)
{
	tid_vector *list = map_find(seen, pid) ? NULL : sort_out(choice, tree, pid);
	TRY(map_set(seen, pid, 0));
	return list ? VECTOR_PUSH(list, pid) : NULL;
}

static struct error *consider_matches(struct choice *choice, const struct process_tree *tree,
				      struct search search, struct map *seen)
{
	tid_vector matches CLEANUP(vector_deinit) = { 0 };
	TRY(search_run(search, tree, &matches));
	VECTOR_FOR_EACH(pid, &matches)
		TRY(consider(choice, tree, *pid, seen));
	return NULL;
}

static struct error *describe_omission(struct choice *choice, enum omission omission,
				       enum roll_call_style style, char **text)
{
	char *list AUTO_FREE = NULL;
	TRY(roll_call(&choice->omitted[omission], style, &list));
	*text = string_printf("%s%s; %s", omissions[omission].before, list,
			      omissions[omission].after);
	return *text ? NULL : error_no_memory();
}

static struct error *check_search(struct search search, const struct process_tree *tree)
{
	struct choice choice CLEANUP(choice_deinit) = { 0 };
	struct map seen CLEANUP(map_deinit) = { 0 };
	TRY(consider_matches(&choice, tree, search, &seen));
	if (choice.taken.count)
		return NULL;
	for (int omission = 0; omission < OMISSION_COUNT; omission++) {
		if (!choice.omitted[omission].count)
			continue;
		char *reason AUTO_FREE = NULL;
		TRY(describe_omission(&choice, omission, BY_TITLE, &reason));
		return error_create("--%s %s finds nothing to record, since %s",
				    search.is_unit ? "unit" : "name", search.typed, reason);
	}
	return search_explain_failure(search, tree);
}

struct error *choice_check(const struct target_config *config)
{
	struct process_tree tree CLEANUP(process_tree_deinit) = { 0 };
	if (count_searches(config))
		TRY(process_tree_read(&tree));
	for (size_t index = 0; index < count_searches(config); index++)
		TRY(check_search(get_search(config, index), &tree));
	return NULL;
}

struct error *choice_make(const struct target_config *config, const struct process_tree *tree,
			  const struct processes *traced, struct choice *choice)
{
	struct map roots CLEANUP(map_deinit) = { 0 };
	struct map seen CLEANUP(map_deinit) = { 0 };
	MAP_FOR_EACH(entry, &traced->by_pid) {
		if (!process_is_running(entry->pointer))
			continue;
		TRY(map_set(&roots, entry->key, 0));
		TRY(map_set(&seen, entry->key, 0));
	}
	for (size_t index = 0; index < count_searches(config); index++)
		TRY(consider_matches(choice, tree, get_search(config, index), &seen));
	VECTOR_FOR_EACH(pid, &choice->taken)
		TRY(map_set(&roots, *pid, 0));

	VECTOR_FOR_EACH(pid, &tree->pids) {
		/* Whoever records their own shell does not mean the sudo in between. */
		if (map_find(&tree->ancestors, *pid) || !process_tree_is_under(tree, *pid, &roots))
			continue;
		if (config->children)
			TRY(consider(choice, tree, *pid, &seen));
		else if (!map_find(&seen, *pid) && procfs_running_thread(*pid))
			TRY(VECTOR_PUSH(&choice->omitted[OMITTED_CHILD], *pid));
	}
	return NULL;
}

struct error *choice_warn(struct choice *choice, struct processes *traced)
{
	struct pipeline *pipeline = traced->pipeline;
	traced->lacks_children = choice->omitted[OMITTED_CHILD].count;
	for (int omission = 0; omission < OMISSION_COUNT; omission++) {
		if (!choice->omitted[omission].count)
			continue;
		char *said AUTO_FREE = NULL;
		char *kept AUTO_FREE = NULL;
		TRY(describe_omission(choice, omission, BY_TITLE, &said));
		TRY(describe_omission(choice, omission, BY_KERNEL_NAME, &kept));
		if (pipeline->on_warning)
			pipeline->on_warning(said);
		TRY(pipeline_add_note(pipeline, kept));
	}
	return NULL;
}
