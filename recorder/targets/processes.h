/*
 * The traced processes: their images, threads and code, as they change.
 *
 * Whoever watches the targets reports each change here, in the order of time. This writes the fork,
 * exec and exit events and tells a listener. Times are the recorder's clock.
 */
#pragma once

#include "recorder/pipeline/pipeline.h"
#include "recorder/system/procfs.h"
#include "recorder/system/procfs_maps.h"
#include "recorder/targets/address_space.h"

/* One image of a process. It is kept for a while after its end, for events still on their way. */
struct process {
	uint32_t pid;
	uint32_t image; /* in the catalog */
	uint32_t main_thread; /* in the catalog; stands for the process in events about all of it */
	uint64_t start_time;
	uint64_t end_time; /* UINT64_MAX while it runs */
	struct process *earlier; /* the image that had this pid before */
	struct address_space space;
	struct map running_threads; /* tids */
	struct map named_threads; /* tid to its latest id in the catalog */
	uint64_t resident; /* its RSS in bytes when that was last read, or 0 */
	uint64_t title_due; /* when its title is to be read next */
	uint32_t title_changes;
	bool command_known;
	bool is_on_uprobes; /* the agent could not go into it, or into an ancestor */
	bool is_newcomer; /* it was found running in a followed unit, as if at the first attach */
	bool exited; /* rather than exec */
	bool exit_known;
	uint32_t exit_status;
	/* An agent holds it at its end, in a frame at this address, until a scan lets it leave. */
	uint64_t leaving_frame;
	bool may_leave;
	bool is_being_scanned; /* so its exit is not written yet, and it is not retired */
	struct stack_cache *stacks; /* belongs to the listener */
};

struct process_change {
	enum {
		PROCESS_STARTED, /* a pid that was not traced: launched, attached to or forked */
		PROCESS_EXECED, /* `process` is the new image, and `process->earlier` the old */
		PROCESS_MAPPED, /* `region` is new */
		PROCESS_THREAD_EXITED, /* `tid`, and others run on */
		PROCESS_EXITED,
		/* The exit event is about to be written, so the listener may fill in the status. */
		PROCESS_EXIT_DUE,
		PROCESS_RETIRED, /* the image is about to be freed */
	} kind;
	struct process *process;
	uint64_t time;
	const struct region *region;
	uint32_t tid;
	bool watch_broken; /* an exec changed privileges, which ends all perf events */
};

struct process_listener {
	struct error *(*changed)(void *context, const struct process_change *change);
	void *context;
};

struct processes {
	struct pipeline *pipeline;
	struct catalog *catalog; /* the pipeline's */
	struct process_listener listener;
	struct binaries binaries;
	struct map by_pid; /* to the latest image */
	size_t running;
	bool lacks_children; /* some that ran already were left out, for want of --children */
	VECTOR(struct process *) exits; /* whose events are not written yet */
};

void processes_init(struct processes *processes, struct pipeline *pipeline,
		    struct process_listener listener);
void processes_deinit(struct processes *processes);

/* The image that had this pid at that time, or NULL. */
struct process *processes_find(const struct processes *processes, uint32_t pid, uint64_t time);

/* The pid's image unless it has exited, or NULL. */
struct process *processes_find_running(const struct processes *processes, uint32_t pid);

/* Takes on a process that was running before the recording. Its code comes from /proc. */
MUST_CHECK struct error *processes_attach(struct processes *processes, uint32_t pid);

/*
 * Takes on a process during the recording. It may have exited; with `code_is_gone` it has exec'd.
 */
MUST_CHECK struct error *processes_adopt(struct processes *processes, uint32_t pid, uint64_t time,
					 bool code_is_gone);

/* Reads the threads and code from /proc again, when changes since `time` may have been missed. */
MUST_CHECK struct error *processes_rescan(struct processes *processes, struct process *process,
					  uint64_t time);

/* Each of these ignores a process that is not traced, except exec, which takes it on. */
MUST_CHECK struct error *processes_exec(struct processes *processes, uint32_t pid, const char *name,
					bool watch_broken, uint64_t time);
MUST_CHECK struct error *processes_map(struct processes *processes, uint32_t pid,
				       const struct code_region *code, uint64_t time);
MUST_CHECK struct error *processes_start_thread(struct processes *processes, uint32_t pid,
						uint32_t tid);
MUST_CHECK struct error *processes_end_thread(struct processes *processes, uint32_t pid,
					      uint32_t tid, uint64_t time);
MUST_CHECK struct error *processes_exit(struct processes *processes, uint32_t pid, uint64_t time);

/* The same as processes_map, for news of an image that may have ended since. */
MUST_CHECK struct error *processes_add_code(struct processes *processes, struct process *process,
					    const struct code_region *code, uint64_t time);

/* A NULL parent is one that is not traced. If the news is late, its image may have ended. */
MUST_CHECK struct error *processes_fork(struct processes *processes, const struct process *parent,
					uint32_t pid, uint64_t time);

/* Each argument ends in a NUL, and so do all of them, at `size` or before. */
MUST_CHECK struct error *processes_set_command(struct processes *processes, struct process *process,
					       const char *arguments, size_t size);

/* Writes the events of the exits up to `time`. Call it before the order releases that time. */
MUST_CHECK struct error *processes_write_exits(struct processes *processes, uint64_t time);

/* Frees what ended before `time`. */
MUST_CHECK struct error *processes_retire(struct processes *processes, uint64_t time);

/* The thread's id in the catalog. `name` has at most 15 bytes, as the kernel's do. */
MUST_CHECK struct error *processes_name_thread(struct processes *processes, struct process *process,
					       uint32_t tid, const char *name, uint32_t *thread);

/* A running thread, the main one if possible. /proc shows no memory for one that has exited. */
uint32_t process_any_thread(const struct process *process);

static inline bool process_is_running(const struct process *process)
{
	return process->end_time == UINT64_MAX;
}
