/* Keeps a member for each traced image, and reports exits where there is no watcher. */
#include <errno.h>
#include <poll.h>
#include <signal.h>

#include "common/units.h"
#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/clock.h"
#include "recorder/system/descriptors.h"
#include "recorder/system/exit_notice.h"

/* A child greets at once. One that has not done so by now may need an agent of its own. */
#define TIME_TO_GREET (500 * MILLISECOND)

/* The loader's note comes first if there is one, and then nothing was missed. */
#define TIME_FOR_LOADER (100 * MILLISECOND)

struct member *injector_member_of(const struct injector *injector, const struct process *process)
{
	return map_get_pointer(&injector->by_process, (uintptr_t)process);
}

void member_join_family(struct member *member, struct family *family)
{
	if (family)
		family->users++;
	family_release(member->family);
	member->family = family;
}

int injector_keep_descriptor(const struct injector *injector, int descriptor)
{
	if (descriptor <= injector->highest_kept)
		return descriptor;
	close(descriptor);
	return -1;
}

static void close_descriptors(struct member *member)
{
	descriptor_close(&member->memory);
	descriptor_close(&member->exit_notice);
}

void member_destroy(struct member *member)
{
	if (member->image)
		member->image->process = NULL;
	close_descriptors(member);
	family_release(member->family);
	map_deinit(&member->unpatchable);
	free(member);
}

struct error *injector_close_gap(struct injector *injector, struct member *member, uint64_t time)
{
	uint64_t start = member->unseen_since;
	member->unseen_since = 0;
	if (!start || !injector->targets->are_set_up)
		return NULL;
	return pipeline_add_gap(injector->targets->pipeline, SOURCE_HEAP,
				member->process->main_thread, start, time,
				member->is_founder || member->key ? "code had no patches yet"
								  : "a process had no agent");
}

static struct error *add_member(struct injector *injector, const struct process_change *change)
{
	struct process *process = change->process;
	TRY(VECTOR_RESERVE(&injector->members, injector->members.count + 1));
	struct member *member;
	TRY_ALLOCATE(member, 1);
	*member = (struct member){ process, .memory = -1, .exit_notice = -1 };
	injector->members.items[injector->members.count++] = member;
	TRY(map_set(&injector->by_process, (uintptr_t)process, (uintptr_t)member));
	if (process->is_on_uprobes)
		return NULL;

	const struct processes *processes = &injector->targets->processes;
	const struct image *image = catalog_image(processes->catalog, process->image);
	const struct member *parent =
		image->origin == IMAGE_FORK
			? injector_member_of(injector, processes_find(processes, image->parent_pid,
								      change->time))
			: NULL;
	member_join_family(member, parent ? parent->family : NULL);
	member->unseen_since = change->time;
	member->attach_due = member->family ? clock_now() + TIME_TO_GREET : 1;
	if (injector->is_feed) {
		member->exit_notice =
			injector_keep_descriptor(injector, exit_notice_open(process->pid));
		if (member->exit_notice >= 0)
			return poller_add(injector->receiver.poller, member->exit_notice);
	}
	return NULL;
}

/* An image that has inherited the agent and has ended without a greeting has not allocated. */
static struct error *end_member(struct injector *injector, struct member *member, uint64_t time)
{
	if (!member)
		return NULL;
	member->has_ended = true;
	if (member->image)
		member->image->ended = true;
	if (member->family && !member->is_founder && !member->key)
		member->unseen_since = 0;
	member->attach_due = member->refresh_due = 0;
	close_descriptors(member);
	return injector_close_gap(injector, member, time);
}

static void remove_member(struct injector *injector, struct member *member)
{
	for (size_t index = injector->members.count; member && index--;) {
		if (injector->members.items[index] != member)
			continue;
		VECTOR_SWAP_REMOVE(&injector->members, index);
		map_remove(&injector->by_process, (uintptr_t)member->process);
		member_destroy(member);
		return;
	}
}

struct error *injector_notice(struct injector *injector, const struct process_change *change)
{
	struct member *member = injector_member_of(injector, change->process);
	switch (change->kind) {
	case PROCESS_EXECED:
		TRY(end_member(injector, injector_member_of(injector, change->process->earlier),
			       change->time));
		return add_member(injector, change);
	case PROCESS_STARTED:
		return add_member(injector, change);
	case PROCESS_MAPPED:
		if (member && member->family && change->region->binary && !member->refresh_due &&
		    !injector->is_taking_inventory)
			member->refresh_due = change->time + TIME_FOR_LOADER;
		return NULL;
	case PROCESS_EXITED:
		return end_member(injector, member, change->time);
	case PROCESS_RETIRED:
		remove_member(injector, member);
		return NULL;
	default:
		return NULL;
	}
}

struct error *injector_find_exits(const struct injector *injector, tid_vector *pids)
{
	if (!injector->is_feed)
		return NULL;
	VECTOR(struct pollfd) notices CLEANUP(vector_deinit) = { 0 };
	VECTOR_FOR_EACH(member, &injector->members) {
		if ((*member)->exit_notice >= 0)
			TRY(VECTOR_PUSH(&notices,
					(struct pollfd){ (*member)->exit_notice, POLLIN, 0 }));
	}
	poll(notices.items, notices.count, 0);
	/* Of exits that are found together, a child's is likely to have come before its parent's.
	 */
	for (size_t index = injector->members.count, notice = notices.count; index--;) {
		const struct member *member = injector->members.items[index];
		uint32_t pid = member->process->pid;
		bool has_exited = member->exit_notice >= 0 && notice
					  ? notices.items[--notice].revents
					  : !member->has_ended && !member->process->is_on_uprobes &&
						    kill((pid_t)pid, 0) != 0 && errno == ESRCH;
		if (has_exited)
			TRY(VECTOR_PUSH(pids, pid));
	}
	return NULL;
}

struct error *injector_report_exits(struct injector *injector, const tid_vector *pids)
{
	struct processes *processes = &injector->targets->processes;
	VECTOR_FOR_EACH(pid, pids) {
		TRY(watcher_catch_up(injector->targets->watcher, clock_now()));
		struct process *process = processes_find_running(processes, *pid);
		const struct member *member = injector_member_of(injector, process);
		if (!member)
			continue;
		const struct preload_memory *memory = member->image ? member->image->memory : NULL;
		uint32_t told = memory ? LOAD(memory->exit_status) : 0;
		process->exit_status = (told - 1) & UINT16_MAX;
		process->exit_known =
			ask_for_exit_status(*pid, member->exit_notice, &process->exit_status) ||
			told;
		TRY(processes_exit(processes, *pid, clock_now()));
	}
	return NULL;
}

struct error *injector_report_exec(struct injector *injector, uint32_t pid)
{
	if (!injector->is_feed)
		return watcher_catch_up(injector->targets->watcher, clock_now());
	char name[16];
	procfs_read_name(pid, name, sizeof(name));
	struct processes *processes = &injector->targets->processes;
	TRY(processes_exec(processes, pid, name, false, clock_now()));
	/* The image may be written before its loader is done, and needs its names by then. */
	error_destroy(
		processes_rescan(processes, processes_find_running(processes, pid), clock_now()));
	return NULL;
}
