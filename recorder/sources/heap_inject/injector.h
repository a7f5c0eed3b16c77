/* The state that the files of this folder share. */
#pragma once

#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/sources/heap_inject/operation.h"
#include "recorder/sources/source.h"
#include "recorder/system/path_text.h"
#include "recorder/system/timeout.h"

/* One traced process image. */
struct member {
	struct process *process;
	struct family *family; /* whose agent it has or has inherited, or NULL */
	struct agent_image *image; /* from its greeting until its seat is free again */
	uint64_t key; /* from its greeting, or 0 */
	uint32_t inner_pid; /* in its own pid namespace, if that is known */
	int memory; /* or -1 */
	int exit_notice; /* a pidfd, or -1 */
	bool is_founder; /* the recorder has loaded the agent into this very process */
	bool has_ended;
	bool lacks_malloc;

	/* A time of 0 means that nothing is due. */
	uint64_t attach_due;
	uint64_t refresh_due;
	uint64_t unseen_since; /* the start of a gap that has yet to be written, or 0 */
	unsigned attempts;
	struct map unpatchable; /* the serials of binaries that a warning has named */
};

struct seat {
	struct family *family;
	uint32_t number;
	struct agent_image *image;
};

/* A thread that is traced through an exec, so that the new program gets the agent before it runs.
 */
struct follow {
	uint32_t tid;
	uint32_t pid;
	enum { AWAITS_EXEC, IN_LOADER, SETS_UP_THREAD, ARRIVES, AWAITS_PROBES } phase;
	uint64_t start_time;
	struct timeout timeout;
	uint32_t stops_left;
	bool is_in_wrapper; /* it runs freely, in a program that could not be patched */
};

struct injector {
	struct receiver receiver; /* it comes first, since its `hear` is given only that */
	struct targets *targets;
	struct fallback fallback;
	bool is_feed; /* it reports forks, execs and exits, for lack of a watcher */
	bool is_open; /* all of the first targets have had their turn */
	bool has_begun_command;
	bool has_loaded_agent;
	bool is_taking_inventory;
	uint32_t tried_filters;
	int doorbell; /* an eventfd */
	int highest_kept; /* higher descriptors are left for other uses, and members do without */

	struct tracer tracer;
	struct map plans;
	VECTOR(struct member *) members;
	struct map by_process; /* from the address of a struct process to its member */
	VECTOR(struct family *) families; /* each is one of its users */
	VECTOR(struct seat) seats;
	VECTOR(struct follow) follows;
	tid_vector woken; /* the first targets' threads that the attach has taken out of a wait */
	uint64_t followed_execs;
	uint64_t following_time; /* for which their threads were held */

	uint64_t searched_at;
	uint64_t next_search;

	struct error *first_refusal; /* while none of the first targets has been taken */
	struct map said; /* hashes of the messages about uprobes */
};

/* In members.c: */

struct member *injector_member_of(const struct injector *injector, const struct process *process);
MUST_CHECK struct error *injector_notice(struct injector *injector,
					 const struct process_change *change);
void member_join_family(struct member *member, struct family *family);
void member_destroy(struct member *member);

/* Returns the descriptor, or closes it and returns -1 if the recorder has few to spare. */
int injector_keep_descriptor(const struct injector *injector, int descriptor);

/* Writes the gap that is open, if any. */
MUST_CHECK struct error *injector_close_gap(struct injector *injector, struct member *member,
					    uint64_t time);

/* These two go around the reading of the notes, so that no note of an exited process is missed. */
MUST_CHECK struct error *injector_find_exits(const struct injector *injector, tid_vector *pids);
MUST_CHECK struct error *injector_report_exits(struct injector *injector, const tid_vector *pids);

/* Makes sure that the table of processes knows of the exec that the process has just made. */
MUST_CHECK struct error *injector_report_exec(struct injector *injector, uint32_t pid);

/* In notes.c: */

/* Answers all notes, and frees the seats that have been read. */
MUST_CHECK struct error *injector_read_notes(struct injector *injector);

/* In execs.c: */

/* Seizes a thread that is about to exec, unless that would cost the program its privileges. */
MUST_CHECK struct error *injector_follow_exec(struct injector *injector,
					      const struct member *member, uint32_t tid,
					      const struct note_text *note);

/* Takes over from the launcher, which holds the command after its exec if it can. */
MUST_CHECK struct error *injector_follow_command(struct injector *injector);

/* Moves the followed threads on, for as long as they keep stopping. */
MUST_CHECK struct error *injector_update_follows(struct injector *injector);
bool injector_is_following(const struct injector *injector, uint32_t pid);

/* A tid of 0 stands for all. */
void injector_stop_following(struct injector *injector, uint32_t tid);

/* In search.c: */

MUST_CHECK struct error *list_children(uint32_t pid, tid_vector *children);

/* Looks for the forks and execs that went past the patches, as a raw system call does. */
MUST_CHECK struct error *injector_search(struct injector *injector);

/* In attach.c: */

/*
 * Gives the process the agent, or else uprobes, or else a warning. If it is too early for that, the
 * member stays due. `held` is as for freeze_init.
 */
MUST_CHECK struct error *injector_attach(struct injector *injector, struct member *member,
					 uint32_t held);

/* Tells the agent of the modules that have come and gone, and patches the new ones. */
MUST_CHECK struct error *injector_refresh(struct injector *injector, struct member *member,
					  bool is_waiting);

/* In detach.c: */

/* Undoes the patches of a stopped process. It fails with EAGAIN while a thread is in the agent. */
MUST_CHECK struct error *operation_retire_agent(struct operation *operation);

/* Restores every process, once the leases have ended. What cannot be restored gets a warning. */
MUST_CHECK struct error *injector_detach(struct injector *injector);
