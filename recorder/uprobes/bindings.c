#include "recorder/uprobes/bindings.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/timeout.h"
#include "recorder/uprobes/closer.h"

/* Probes that wait to be removed still slow the others, so new ones wait for them. */
enum { MAX_CLOSING = 512 };

struct probed_binary {
	uint64_t serial;
	dev_t device;
	ino_t inode;
	descriptor_vector descriptors;
};

typedef VECTOR(struct probed_binary) probed_binaries;

struct binding {
	struct process *process; /* its latest image */
	uint32_t tid; /* that the probes are bound to; 0 if they must be set afresh */
	uint16_t generation;
	probed_binaries binaries;
	bool due;
	bool counted; /* towards MAX_PROBED_PROCESSES */
	bool failed; /* so it stays blind until its next exec */
	const char *gap_reason; /* NULL unless events are going unseen */
	uint64_t gap_start;
};

struct bindings {
	struct targets *targets;
	struct binding_hooks hooks;
	struct closer *closer;
	struct map by_pid;
	size_t probed;
	uint16_t generation;
	bool any_due;
	bool warned_of_limit;
};

struct error *bindings_create(struct targets *targets, struct binding_hooks hooks,
			      struct bindings **bindings)
{
	TRY_ALLOCATE(*bindings, 1);
	**bindings = (struct bindings){ .targets = targets, .hooks = hooks };
	return closer_create(&(*bindings)->closer);
}

static void remove_probes(struct bindings *bindings, probed_binaries *binaries)
{
	VECTOR_FOR_EACH(binary, binaries) {
		VECTOR_FOR_EACH(descriptor, &binary->descriptors)
			closer_add(bindings->closer, *descriptor);
		vector_deinit(&binary->descriptors);
	}
	vector_deinit(binaries);
}

static void remove_all_probes(struct bindings *bindings, struct binding *binding)
{
	bpf_map_delete_elem(bindings->hooks.generations, &binding->process->pid);
	remove_probes(bindings, &binding->binaries);
}

static void destroy_binding(struct bindings *bindings, struct binding *binding)
{
	remove_all_probes(bindings, binding);
	bindings->probed -= binding->counted;
	free(binding);
}

static void destroy_all(struct bindings *bindings)
{
	MAP_FOR_EACH(entry, &bindings->by_pid)
		destroy_binding(bindings, entry->pointer);
	map_deinit(&bindings->by_pid);
}

void bindings_destroy(struct bindings *bindings)
{
	if (!bindings)
		return;
	destroy_all(bindings);
	closer_destroy(bindings->closer);
	free(bindings);
}

static void open_gap(struct binding *binding, uint64_t time, const char *reason)
{
	if (binding->gap_reason && binding->gap_start <= time)
		return;
	binding->gap_start = time;
	binding->gap_reason = reason;
}

static struct error *close_gap(struct bindings *bindings, struct binding *binding, uint64_t time)
{
	const char *reason = TAKE(binding->gap_reason);
	/* Nothing was missed before the trace began, or while the command was being held. */
	struct targets *targets = bindings->targets;
	if (!reason || !targets->are_set_up || targets_will_hold(targets, binding->process->pid))
		return NULL;
	return pipeline_add_gap(targets->pipeline, bindings->hooks.source,
				binding->process->main_thread, binding->gap_start, time, reason);
}

static bool is_probed(const struct binding *binding, const struct binary *binary)
{
	VECTOR_FOR_EACH(probed, &binding->binaries) {
		/* A reopened file has another serial, but its probes are still there. */
		if (probed->serial == binary->serial ||
		    (probed->descriptors.count && probed->device == binary->identity.st_dev &&
		     probed->inode == binary->identity.st_ino))
			return true;
	}
	return false;
}

/* Opens a gap from when a binary came that needs probes and has none. */
static void find_unseen_code(struct bindings *bindings, struct binding *binding)
{
	VECTOR_FOR_EACH(region, &binding->process->space.regions) {
		if (region->binary && !is_probed(binding, region->binary) &&
		    bindings->hooks.needs_probes(bindings->hooks.context, region->binary))
			open_gap(binding, region->from, "newly loaded code had no probes yet");
	}
}

/* An image can end before its code was looked at. Whatever is in there may have needed probes. */
static struct error *end_image(struct bindings *bindings, struct binding *binding, uint64_t time)
{
	if (binding->due && !binding->gap_reason)
		find_unseen_code(bindings, binding);
	return close_gap(bindings, binding, time);
}

static struct error *notice_start(struct bindings *bindings, const struct process_change *change)
{
	struct map_entry *entry;
	struct binding *binding AUTO_FREE = NULL;
	TRY_ALLOCATE(binding, 1);
	TRY(map_insert(&bindings->by_pid, change->process->pid, &entry));
	const struct image *image =
		catalog_image(bindings->targets->processes.catalog, change->process->image);
	*binding = (struct binding){ .process = change->process, .due = true };
	open_gap(binding, change->time,
		 image->origin == IMAGE_FORK ? "a forked process had no probes yet"
					     : "a process had no probes yet");
	entry->pointer = TAKE(binding);
	bindings->any_due = true;
	return NULL;
}

static struct error *notice_exec(struct bindings *bindings, struct binding *binding,
				 const struct process_change *change)
{
	const char *reason = binding->gap_reason;
	TRY(end_image(bindings, binding, change->time));
	if (change->watch_broken)
		reason = "an exec that changed privileges ended the probes";
	else if (!map_find(&binding->process->running_threads, binding->process->pid))
		reason = "an exec by another thread ended the probes";
	binding->process = change->process;
	binding->failed = false;
	if (reason) {
		binding->tid = 0;
		open_gap(binding, change->time, reason);
	}
	return NULL;
}

/*
 * Whether the main thread's exit ends the whole process, so that no probes are needed again. Some
 * kernels report the exit to perf just before the BPF program runs, hence the short wait.
 */
static bool ends_with_main_thread(const struct core *core, uint32_t pid)
{
	struct timeout timeout = timeout_begin(50 * MILLISECOND);
	struct wire_process state = { .main_thread = MAIN_THREAD_RUNS };
	while (core_find_process(core, pid, &state) && state.main_thread == MAIN_THREAD_RUNS &&
	       procfs_is_exiting(pid) && !timeout_has_expired(&timeout))
		usleep(100);
	return state.main_thread == MAIN_THREAD_ENDED_WITH_ALL;
}

static void notice_thread_exit(struct bindings *bindings, struct binding *binding,
			       const struct process_change *change)
{
	if (change->tid == change->process->pid &&
	    ends_with_main_thread(bindings->targets->core, change->tid))
		return;
	binding->tid = 0;
	open_gap(binding, change->time,
		 change->tid == change->process->pid ? "the main thread's exit ended the probes"
						     : "a thread's exit ended the probes");
}

struct error *bindings_notice(struct bindings *bindings, const struct process_change *change)
{
	if (change->kind == PROCESS_STARTED)
		return notice_start(bindings, change);
	struct binding *binding = map_get_pointer(&bindings->by_pid, change->process->pid);
	if (!binding || change->kind == PROCESS_EXIT_DUE || change->kind == PROCESS_RETIRED ||
	    (change->kind == PROCESS_THREAD_EXITED && change->tid != binding->tid))
		return NULL;

	if (change->kind == PROCESS_EXITED) {
		struct error *error = end_image(bindings, binding, change->time);
		map_remove(&bindings->by_pid, change->process->pid);
		destroy_binding(bindings, binding);
		return error;
	}
	if (change->kind == PROCESS_EXECED)
		TRY(notice_exec(bindings, binding, change));
	else if (change->kind == PROCESS_THREAD_EXITED)
		notice_thread_exit(bindings, binding, change);
	binding->due = bindings->any_due = true;
	return NULL;
}

/*
 * Probes stay in a binary that the process has left behind: it is likely to come back after an
 * exec, as libc does, and then nothing goes unseen.
 */
static struct error *probe_new_binaries(struct bindings *bindings, struct binding *binding)
{
	const struct binding_hooks *hooks = &bindings->hooks;
	VECTOR_FOR_EACH(region, &binding->process->space.regions) {
		if (!region->binary || is_probed(binding, region->binary))
			continue;
		TRY(VECTOR_PUSH(&binding->binaries,
				(struct probed_binary){ region->binary->serial,
							region->binary->identity.st_dev,
							region->binary->identity.st_ino,
							{ 0 } }));
		struct probe_site site = {
			.process = binding->process,
			.request = { binding->process->pid, binding->tid, region->binary,
				     .shift = region->shift },
			.generation = binding->generation,
			.descriptors =
				&binding->binaries.items[binding->binaries.count - 1].descriptors,
		};
		TRY(hooks->attach(hooks->context, &site, region->binary));
	}
	return NULL;
}

static struct error *set_probes(struct bindings *bindings, struct binding *binding)
{
	if (!binding->gap_reason)
		find_unseen_code(bindings, binding);
	TRY(probe_new_binaries(bindings, binding));
	uint32_t generation = binding->generation;
	if (bpf_map_update_elem(bindings->hooks.generations, &binding->process->pid, &generation,
				BPF_ANY) != 0)
		return error_from_errno(errno, "cannot switch the probes on");
	return close_gap(bindings, binding, clock_now());
}

static struct error *give_up(struct bindings *bindings, struct binding *binding,
			     struct error *cause)
{
	struct error *error AUTO_ERROR =
		error_wrap(cause, "cannot probe process %u", binding->process->pid);
	remove_all_probes(bindings, binding);
	binding->tid = 0;
	open_gap(binding, clock_now(), "probes could not be set");

	/* The thread was ending; the next change says what became of the process. */
	if (error_number(error) == ESRCH) {
		binding->due = bindings->any_due = true;
		return NULL;
	}
	if (!bindings->targets->are_set_up)
		return TAKE(error);
	binding->failed = true;
	return pipeline_warn(bindings->targets->pipeline, bindings->hooks.source,
			     binding->process->main_thread, "%s", error_message(error));
}

/*
 * A gap is written only at its end, which a dump or a cut trace may not reach, so this warns too.
 */
static struct error *note_limit(struct bindings *bindings, struct binding *binding)
{
	static const char reason[] = "more than 256 processes needed probes at once";

	binding->gap_reason = reason;
	if (bindings->warned_of_limit)
		return NULL;
	bindings->warned_of_limit = true;
	return pipeline_warn(bindings->targets->pipeline, bindings->hooks.source, EVERY_PROCESS,
			     "%s; the rest are unseen until others exit", reason);
}

static struct error *update_binding(struct bindings *bindings, struct binding *binding)
{
	if (!binding->counted) {
		if (bindings->probed >= MAX_PROBED_PROCESSES) {
			bindings->any_due = true;
			return note_limit(bindings, binding);
		}
		if (closer_backlog(bindings->closer) >= MAX_CLOSING) {
			bindings->any_due = true;
			return NULL;
		}
		binding->counted = true;
		bindings->probed++;
	}
	binding->due = false;
	probed_binaries blind = { 0 };
	if (!binding->tid) {
		blind = binding->binaries;
		binding->binaries = (probed_binaries){ 0 };
		binding->tid = process_any_thread(binding->process);
		binding->generation = bindings->generation = bindings->generation % UINT16_MAX + 1;
	}
	/* The old ones go last, as the kernel sets no probe while it is removing another. */
	struct error *error = set_probes(bindings, binding);
	remove_probes(bindings, &blind);
	return error ? give_up(bindings, binding, error) : NULL;
}

struct error *bindings_update(struct bindings *bindings, bool *has_more_work)
{
	/* Records pile up while probes are set, so a burst of forks is served in turns. */
	uint64_t deadline = clock_now() + 20 * MILLISECOND;
	if (!bindings->any_due)
		return NULL;
	bindings->any_due = false;
	MAP_FOR_EACH(entry, &bindings->by_pid) {
		struct binding *binding = entry->pointer;
		if (!binding->due || binding->failed)
			continue;
		if (clock_now() > deadline && bindings->targets->are_set_up &&
		    !targets_will_hold(bindings->targets, binding->process->pid))
			bindings->any_due = *has_more_work = true;
		else
			TRY(update_binding(bindings, binding));
	}
	return NULL;
}

struct error *bindings_stop(struct bindings *bindings, uint64_t time)
{
	MAP_FOR_EACH(entry, &bindings->by_pid)
		TRY(end_image(bindings, entry->pointer, time));
	destroy_all(bindings);
	return NULL;
}
