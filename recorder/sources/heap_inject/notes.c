/* Reads what processes have left in their lobbies. Nothing there is trusted. */
#include <errno.h>

#include "recorder/sources/heap_inject/injector.h"
#include "recorder/system/clock.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/ptrace/memory.h"

/* Before its greeting, the founder has no key. */
static struct member *find_by_key(const struct injector *injector, const struct family *family,
				  uint64_t key)
{
	for (size_t index = injector->members.count; index--;) {
		struct member *member = injector->members.items[index];
		if (member->family == family && (key ? member->key == key : member->is_founder))
			return member;
	}
	return NULL;
}

/* A note may name any pid, and must not make the recorder work on a process that is no target. */
static bool is_of_family(uint32_t pid, const struct member *parent, const struct family *family)
{
	uint64_t number;
	return (parent && procfs_status_number(pid, "PPid", &number) &&
		number == parent->process->pid) ||
	       procfs_maps_file(pid, "/memfd:" LOBBY_FILE, family->inode);
}

/* Finds the recorder's pid for one that a process has in a namespace of its own, or 0. */
static uint32_t translate_pid(const struct injector *injector, const struct member *parent,
			      const struct family *family, uint32_t inner_pid)
{
	tid_vector pids CLEANUP(vector_deinit) = { 0 };
	error_destroy(procfs_list_processes(&pids));
	for (size_t index = pids.count; index--;) {
		uint32_t pid = pids.items[index];
		const struct member *known = injector_member_of(
			injector, processes_find_running(&injector->targets->processes, pid));
		uint64_t inner;
		if (!(known && (known->key || known->is_founder)) &&
		    procfs_status_number(pid, "NSpid", &inner) && inner == inner_pid &&
		    is_of_family(pid, parent, family))
			return pid;
	}
	return 0;
}

struct child {
	struct family *family;
	const struct member *parent; /* or NULL */
	uint32_t inner_pid;
	bool has_foreign_pid;
	uint64_t time; /* at which it was, or was about to be, there */
};

static struct member *find_child(const struct injector *injector, const struct child *child)
{
	for (size_t index = injector->members.count; index--;) {
		struct member *member = injector->members.items[index];
		if (member->family == child->family && member->inner_pid == child->inner_pid &&
		    member->process->end_time >= child->time)
			return member;
	}
	return NULL;
}

/* Finds a child's member, and reports the fork if that is news. *member may be NULL. */
static struct error *admit_child(struct injector *injector, const struct child *child,
				 struct member **member)
{
	struct processes *processes = &injector->targets->processes;
	/* The first processes of new pid namespaces all have the same pid. */
	if (child->inner_pid != 1 && (*member = find_child(injector, child)))
		return NULL;
	*member = NULL;
	uint32_t pid = child->has_foreign_pid ? translate_pid(injector, child->parent,
							      child->family, child->inner_pid)
					      : child->inner_pid;
	if (!pid)
		return NULL;
	TRY(watcher_catch_up(injector->targets->watcher, clock_now()));
	struct process *process = NULL;
	for (struct process *image = map_get_pointer(&processes->by_pid, pid);
	     image && image->end_time >= child->time; image = image->earlier)
		process = image;
	if (!process && injector->is_feed &&
	    (is_of_family(pid, child->parent, child->family) || !procfs_running_thread(pid))) {
		uint64_t time = MAX(child->time, processes->pipeline->order.released_time);
		time = MAX(time, child->parent ? child->parent->process->start_time : 0);
		TRY(child->parent ? processes_fork(processes, child->parent->process, pid, time)
				  : processes_adopt(processes, pid, time, false));
		process = map_get_pointer(&processes->by_pid, pid);
	}
	*member = injector_member_of(injector, process);
	if (*member && !(*member)->is_founder && !(*member)->key) {
		(*member)->inner_pid = child->inner_pid;
		member_join_family(*member, child->family);
	}
	return NULL;
}

static struct error *seat_member(struct injector *injector, struct family *family,
				 struct member *member, const struct note_text *note)
{
	struct receiver *receiver = &injector->receiver;
	TRY(VECTOR_RESERVE(&injector->seats, injector->seats.count + 1));
	struct preload_memory *memory = family_map_seat(family, note->seat);
	if (!memory)
		return receiver_name_unseen_process(receiver, note->greeting.name,
						    FAILURE_RECORDER_MAPPINGS);
	struct agent_image *image;
	TRY(receiver_hold_image(receiver, &note->greeting, memory, family->seating.block_count,
				&image));
	family->users++;
	injector->seats.items[injector->seats.count++] = (struct seat){ family, note->seat, image };
	/* The events of a process that is not known are counted as lost. */
	image->ended = !member || member->has_ended;
	if (!member)
		return NULL;
	image->pid = member->process->pid;
	image->process = member->process;
	member->image = image;
	return NULL;
}

static struct error *take_greeting(struct injector *injector, struct child child,
				   struct note_text *note)
{
	struct preload_greeting *greeting = &note->greeting;
	greeting->name[sizeof(greeting->name) - 1] = '\0';
	struct member *member = find_by_key(injector, child.family, greeting->parent_key);
	if (greeting->parent_key) {
		child.parent = member;
		TRY(admit_child(injector, &child, &member));
	}
	/* A child that was slow to greet may have been given an agent of its own meanwhile. */
	if (member && (member->key || member->family != child.family))
		member = NULL;
	if (member) {
		member->key = greeting->key;
		member->attach_due = member->unseen_since = 0;
		if (member->memory < 0 && !member->has_ended)
			member->memory = injector_keep_descriptor(
				injector, memory_open(member->process->pid));
	}
	if (greeting->failure)
		return receiver_name_unseen_process(&injector->receiver, greeting->name,
						    greeting->failure);
	return seat_member(injector, child.family, member, note);
}

static struct error *take_note(struct injector *injector, struct family *family,
			       struct heard_note *heard)
{
	const struct agent_clock *clock = &injector->receiver.clock;
	struct note_text *note = &heard->text;
	struct child child = {
		family, .inner_pid = note->greeting.pid, .has_foreign_pid = note->has_foreign_pids,
		.time = agent_clock_time_at(clock, note->stamp ?: clock->latest.stamp)
	};
	if (note->kind == NOTE_GREETING)
		return take_greeting(injector, child, note);

	struct member *member = find_by_key(injector, family, note->greeting.key);
	child.parent = member;
	if (note->kind == NOTE_FORKED) {
		child.inner_pid = note->child;
		return injector->is_feed && member ? admit_child(injector, &child, &member) : NULL;
	}
	/* A child of vfork speaks with its parent's key. */
	if (member && member->inner_pid != child.inner_pid)
		TRY(admit_child(injector, &child, &member));
	if (!member || member->has_ended)
		return NULL;
	uint32_t tid = procfs_translate_tid(member->process->pid, member->inner_pid, note->tid);
	bool is_waiting = !family_note_is_abandoned(family, heard);
	if (note->kind == NOTE_EXEC && is_waiting)
		return injector_follow_exec(injector, member, tid, note);
	if (note->kind == NOTE_EXEC && injector->is_feed)
		return pipeline_add_gap(
			injector->targets->pipeline, SOURCE_HEAP, member->process->main_thread,
			child.time, clock_now(),
			"a process went on to another program without the recorder");
	if (note->kind == NOTE_EXEC_FAILED && tid)
		injector_stop_following(injector, tid);
	if (note->kind == NOTE_LOADER)
		TRY(injector_refresh(injector, member, is_waiting));
	member->memory = injector_keep_descriptor(injector, member->memory);
	return NULL;
}

static void free_seats(struct injector *injector)
{
	for (size_t index = injector->seats.count; index--;) {
		struct seat seat = injector->seats.items[index];
		if (seat.image->memory || seat.image->remains)
			continue;
		struct member *member = injector_member_of(injector, seat.image->process);
		if (member)
			member->image = NULL;
		seat.image->process = NULL;
		seat.image->is_held = false;
		if (seat.image->pid)
			family_free_seat(seat.family, seat.number);
		family_release(seat.family);
		VECTOR_SWAP_REMOVE(&injector->seats, index);
	}
}

static struct error *read_lobby(struct injector *injector, struct family *family)
{
	STORE(family->lobby->heartbeat, clock_now());
	heard_notes notes CLEANUP(vector_deinit) = { 0 };
	struct receiver *receiver = &injector->receiver;
	bool has_more = false;
	TRY(family_read_notes(family, receiver->clock.latest.stamp, &notes, &has_more));
	/* A note is likely to have others follow soon. */
	if (notes.count || has_more)
		receiver->interval = 0;
	VECTOR_FOR_EACH(note, &notes) {
		TRY(take_note(injector, family, note));
		family_answer(family, note);
		STORE(family->lobby->heartbeat, clock_now());
	}
	if (notes.count)
		wakeup_wake(&family->lobby->has_room, INT32_MAX);
	for (uint32_t count =
		     MIN(LOAD(family->lobby->turned_away) - family->turned_away, MAX_SEATS);
	     count--; family->turned_away++)
		TRY(receiver_name_unseen_process(receiver, "a fork", EAGAIN));
	return NULL;
}

struct error *injector_read_notes(struct injector *injector)
{
	free_seats(injector);
	for (size_t index = injector->families.count; index--;) {
		struct family *family = injector->families.items[index];
		TRY(read_lobby(injector, family));
		if (family->users == 1) {
			family_release(family);
			VECTOR_SWAP_REMOVE(&injector->families, index);
		}
	}
	return NULL;
}
