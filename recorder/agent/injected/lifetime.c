#include "recorder/agent/injected/lifetime.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "recorder/agent/calls/confinement.h"
#include "recorder/agent/calls/patched_calls.h"
#include "recorder/agent/engine/code.h"
#include "recorder/agent/engine/last_scan.h"
#include "recorder/agent/injected/notes.h"
#include "recorder/agent/injection/system_calls.h"

/*
 * The child greets at once, since it has the patches even if it never allocates. The parent names
 * it too: a daemon's parent may exit before the child has run, which would end the recording.
 */
static void follow_fork(struct known_thread *thread, struct entry_state *state,
			const struct site *site)
{
	uint64_t stamp = session_follow_fork(&thread->caller.thread) ? session_stamp() : 0;
	int child = (int)patched_call_invoke(state, site);
	if (child > 0 && stamp && !session.confined)
		notes_tell((struct note_text){ NOTE_FORKED, .stamp = stamp, .child = child });
	thread_leave(thread);
	if (child || !(thread = threads_enter()))
		return;
	if (host_has_recorder())
		session_follow_fork(&thread->caller.thread);
	thread_leave(thread);
}

/* Most execs fail while PATH is searched, and those need not wait for the recorder. */
static bool announce_exec(struct thread *thread, int folder, const char *path)
{
	if (session.confined ||
	    (folder == AT_FDCWD && SYSTEM_CALL(faccessat, folder, path, X_OK) != 0))
		return false;
	session_follow_fork(thread);
	return notes_ask(
		(struct note_text){ NOTE_EXEC, .folder = folder, .path = (uintptr_t)path });
}

/* A child of vfork shares the entry with its parent, so it leaves before the exec. */
static void follow_exec(struct known_thread *thread, struct entry_state *state,
			const struct site *site, uintptr_t folder, uintptr_t path)
{
	bool is_followed = announce_exec(&thread->caller.thread, (int)folder, (const char *)path);
	thread_leave(thread);
	if (!is_followed)
		return;
	patched_call_invoke(state, site);
	if (!(thread = threads_enter()))
		return;
	if (host_has_recorder())
		notes_ask((struct note_text){ .kind = NOTE_EXEC_FAILED });
	thread_leave(thread);
}

static void follow_own_change(struct thread *thread, struct entry_state *state,
			      const struct site *site, long number, const uintptr_t *arguments)
{
	struct own_change change =
		own_change_begin(thread, number, (const long *)arguments, orders.program);
	long result = (long)patched_call_invoke(state, site);
	own_change_end(thread, &change, result);
	if (change.filter && (int)result != -1 && !filter_find_refusal(change.filter))
		STORE(session.confined, change.was_confined);
}

static void follow_loader(struct thread *thread)
{
	if (!session_follow_fork(thread))
		return;
	if (!session.confined)
		notes_ask((struct note_text){ .kind = NOTE_LOADER });
	code_void_rules(thread);
}

/* These are the calls that return to the thread that made them, if at all. */
static void serve_in_place(struct thread *thread, struct entry_state *state,
			   const struct injected_patch *patch)
{
	const uintptr_t *arguments = state->arguments;
	bool exits_raw = patch->hook == HOOK_SYSCALL && arguments[0] == SYS_exit_group;
	if ((patch->hook == HOOK_EXIT || exits_raw) && session.active && session_is_own_process()) {
		STORE(session.memory->exit_status, W_EXITCODE(arguments[exits_raw] & 0xff, 0) + 1);
		last_scan_await();
	} else if (patch->hook == HOOK_PRCTL) {
		follow_own_change(thread, state, &patch->site, SYS_prctl, arguments);
	} else if (patch->hook == HOOK_SYSCALL) {
		follow_own_change(thread, state, &patch->site, (int)arguments[0], arguments + 1);
	} else if (patch->hook == HOOK_NAME_THREAD) {
		patched_call_invoke(state, &patch->site);
		session_refresh_threads(thread);
	} else if (patch->hook == HOOK_LOADER) {
		follow_loader(thread);
	}
}

void lifetime_serve(struct known_thread *thread, struct entry_state *state)
{
	const struct injected_patch *patch = (const void *)state->site;
	const struct site *site = &patch->site;
	const uintptr_t *arguments = state->arguments;
	state->destination = site->original;
	bool has_started = host_start(&thread->caller.thread);

	int number = patch->hook == HOOK_SYSCALL ? (int)*arguments++ : 0;
	if (patch->hook == HOOK_EXECVE || number == SYS_execve) {
		follow_exec(thread, state, site, AT_FDCWD, arguments[0]);
	} else if (patch->hook == HOOK_EXECVEAT || number == SYS_execveat) {
		follow_exec(thread, state, site, arguments[0], arguments[1]);
	} else if (patch->hook == HOOK_FEXECVE) {
		follow_exec(thread, state, site, arguments[0], (uintptr_t) "");
	} else if (patch->hook == HOOK_FORK) {
		follow_fork(thread, state, site);
	} else {
		if (has_started)
			serve_in_place(&thread->caller.thread, state, patch);
		else if (system_call_confines(patch->hook == HOOK_PRCTL ? SYS_prctl : number,
					      (const long *)arguments))
			STORE(session.confined, true);
		thread_leave(thread);
	}
}
