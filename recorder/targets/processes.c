#include "recorder/targets/processes.h"

#include <errno.h>

#include "recorder/system/clock.h"
#include "recorder/targets/arguments.h"
#include "recorder/targets/moved_code.h"
#include "recorder/targets/regions.h"
#include "recorder/targets/stripped_allocator.h"
#include "recorder/targets/title.h"

enum { THREAD_NAME_LENGTH = 15 };

void processes_init(struct processes *processes, struct pipeline *pipeline,
		    struct process_listener listener)
{
	*processes = (struct processes){
		.pipeline = pipeline,
		.catalog = &pipeline->catalog,
		.listener = listener,
		.binaries.catalog = &pipeline->catalog,
	};
}

static struct error *tell(struct processes *processes, struct process_change change)
{
	return processes->listener.changed(processes->listener.context, &change);
}

/* Frees the image and those before it. */
static struct error *retire(struct processes *processes, struct process *process)
{
	struct error *error = NULL;
	for (struct process *earlier; process; process = earlier) {
		earlier = process->earlier;
		error_destroy(error);
		error = tell(processes, (struct process_change){ .kind = PROCESS_RETIRED,
								 .process = process });
		address_space_deinit(&process->space);
		map_deinit(&process->running_threads);
		map_deinit(&process->named_threads);
		free(process);
	}
	return error;
}

void processes_deinit(struct processes *processes)
{
	MAP_FOR_EACH(entry, &processes->by_pid)
		error_destroy(retire(processes, entry->pointer));
	map_deinit(&processes->by_pid);
	vector_deinit(&processes->exits);
	binaries_deinit(&processes->binaries);
}

struct process *processes_find(const struct processes *processes, uint32_t pid, uint64_t time)
{
	struct process *process = map_get_pointer(&processes->by_pid, pid);
	while (process && time < process->start_time)
		process = process->earlier;
	return process;
}

struct process *processes_find_running(const struct processes *processes, uint32_t pid)
{
	struct process *process = map_get_pointer(&processes->by_pid, pid);
	return process && process_is_running(process) ? process : NULL;
}

uint32_t process_any_thread(const struct process *process)
{
	if (!process->running_threads.count || map_find(&process->running_threads, process->pid))
		return process->pid;
	/* The lowest tid is usually the oldest thread, which is the likeliest to stay. */
	uint32_t lowest = UINT32_MAX;
	MAP_FOR_EACH(entry, &process->running_threads)
		lowest = MIN(lowest, entry->key);
	return lowest;
}

struct error *processes_name_thread(struct processes *processes, struct process *process,
				    uint32_t tid, const char *name, uint32_t *thread)
{
	struct catalog *catalog = processes->catalog;
	struct map_entry *known;
	TRY(map_insert(&process->named_threads, tid, &known));
	*thread = known->value;
	if (*thread && strncmp(catalog_string(catalog, catalog_thread(catalog, *thread)->name),
			       name, THREAD_NAME_LENGTH) == 0)
		return NULL;

	struct thread row = { .image = process->image, .tid = tid };
	TRY(string_table_add_passing(&catalog->strings, name, THREAD_NAME_LENGTH, &row.name));
	TRY(catalog_add(catalog, TABLE_THREADS, &row, thread));
	known->value = *thread;
	return NULL;
}

/* The image's start time is given in the recorder's clock. */
static struct error *begin_image(struct processes *processes, struct image image, const char *name,
				 struct process **begun)
{
	struct map_entry *latest;
	TRY(map_insert(&processes->by_pid, image.pid, &latest));
	struct process *process;
	TRY_ALLOCATE(process, 1);
	*process = (struct process){
		.pid = image.pid,
		.start_time = image.start_time,
		.end_time = UINT64_MAX,
		.earlier = latest->pointer,
	};
	*begun = latest->pointer = process;
	if (process->earlier && process_is_running(process->earlier))
		process->earlier->end_time = image.start_time;
	else
		processes->running++;

	image.start_time = order_trace_time(&processes->pipeline->order, image.start_time);
	TRY(map_set(&process->running_threads, image.pid, 0));
	TRY(catalog_add(processes->catalog, TABLE_IMAGES, &image, &process->image));
	return processes_name_thread(processes, process, image.pid, name, &process->main_thread);
}

static struct error *add_event(struct processes *processes, const struct process *process,
			       enum event_kind kind, uint64_t time)
{
	struct event event = { .time = time, .kind = kind, .thread = process->main_thread };
	if (kind == EVENT_EXIT) {
		event.exit.known = process->exit_known;
		event.exit.status = process->exit_status;
	}
	return order_add(&processes->pipeline->order, &event);
}

struct error *processes_set_command(struct processes *processes, struct process *process,
				    const char *arguments, size_t size)
{
	struct buffer text CLEANUP(buffer_deinit) = { 0 };
	quote_arguments(arguments, size, &text);
	TRY(buffer_check(&text));
	process->command_known = true;
	return catalog_add_passing_string(
		processes->catalog, (const char *)text.bytes,
		&catalog_image(processes->catalog, process->image)->command);
}

/* The kernel reports an exec before it has laid out the arguments, so this may need another try. */
static struct error *learn_command(struct processes *processes, struct process *process)
{
	struct buffer arguments CLEANUP(buffer_deinit) = { 0 };
	title_read_arguments(process_any_thread(process), &arguments);
	return arguments.size ? processes_set_command(processes, process,
						      (const char *)arguments.bytes, arguments.size)
			      : NULL;
}

struct error *processes_add_code(struct processes *processes, struct process *process,
				 const struct code_region *code, uint64_t time)
{
	/* The kernel's trampoline page for uprobes stays unknown, so stacks are cut there. */
	if (strcmp(code->path, "[uprobes]") == 0)
		return NULL;
	const char *program = catalog_string(
		processes->catalog, catalog_image(processes->catalog, process->image)->executable);
	if (moved_code_is_known(&process->space, program, process_any_thread(process), code, time))
		return NULL;
	struct region region;
	struct error *problem AUTO_ERROR = NULL;
	TRY(region_describe(&processes->binaries, process_any_thread(process), code, time, &region,
			    &problem));
	bool known = address_space_has(&process->space, &region);
	struct error *error = known ? NULL : address_space_add(&process->space, region);
	binary_release(region.binary);
	if (known || error)
		return error;
	TRY(regions_record_suppressing(processes->pipeline, process->image, &process->space));
	if (problem)
		TRY(pipeline_warn(processes->pipeline, SOURCE_ALL, process->main_thread, "%s",
				  error_message(problem)));
	if (region.binary && processes->pipeline->header.sources & SOURCE_HEAP)
		TRY(stripped_allocator_warn(region.binary, processes->pipeline));

	/* The first file that an exec maps is the program. Its path stands in for the command. */
	struct image *image = catalog_image(processes->catalog, process->image);
	const struct module *module = catalog_module(processes->catalog, region.module);
	if (!image->executable &&
	    (module->kind == MODULE_FILE || module->kind == MODULE_UNREADABLE))
		image->executable = module->path;
	if (!image->command)
		image->command = image->executable;
	return tell(processes, (struct process_change){ .kind = PROCESS_MAPPED,
							.process = process,
							.time = time,
							.region = &region });
}

struct error *processes_map(struct processes *processes, uint32_t pid,
			    const struct code_region *code, uint64_t time)
{
	struct process *process = processes_find_running(processes, pid);
	if (!process)
		return NULL;
	TRY(processes_add_code(processes, process, code, time));
	return process->command_known ? NULL : learn_command(processes, process);
}

struct rescan {
	struct processes *processes;
	struct process *process;
	uint64_t time;
};

static struct error *add_rescanned_code(void *context, const struct code_region *code)
{
	const struct rescan *rescan = context;
	return processes_add_code(rescan->processes, rescan->process, code, rescan->time);
}

struct error *processes_rescan(struct processes *processes, struct process *process, uint64_t time)
{
	tid_vector tids CLEANUP(vector_deinit) = { 0 };
	TRY(procfs_list_threads(process->pid, &tids));
	if (!tids.count)
		return error_from_errno(ESRCH, "process %u has exited", process->pid);
	map_deinit(&process->running_threads);
	VECTOR_FOR_EACH(tid, &tids)
		TRY(map_set(&process->running_threads, *tid, 0));

	if (!process->command_known)
		TRY(learn_command(processes, process));
	struct rescan rescan = { processes, process, time };
	return moved_code_visit(process_any_thread(process), add_rescanned_code, &rescan);
}

static uint32_t read_parent_pid(uint32_t pid)
{
	uint64_t parent_pid = 0;
	procfs_status_number(pid, "PPid", &parent_pid);
	return parent_pid;
}

static struct error *begin_attached_image(struct processes *processes, uint32_t pid, uint64_t time,
					  struct process **process)
{
	char name[THREAD_NAME_LENGTH + 1];
	procfs_read_name(pid, name, sizeof(name));
	struct image image = { .start_time = time, .pid = pid, .origin = IMAGE_ATTACHED };
	image.parent_pid = read_parent_pid(pid);
	TRY(begin_image(processes, image, name, process));
	return tell(processes, (struct process_change){ .kind = PROCESS_STARTED,
							.process = *process,
							.time = time });
}

struct error *processes_attach(struct processes *processes, uint32_t pid)
{
	uint64_t time = processes->pipeline->order.start_time;
	struct process *process;
	TRY(begin_attached_image(processes, pid, time, &process));
	return processes_rescan(processes, process, time);
}

struct error *processes_adopt(struct processes *processes, uint32_t pid, uint64_t time,
			      bool code_is_gone)
{
	struct process *process;
	TRY(begin_attached_image(processes, pid, time, &process));
	struct error *error AUTO_ERROR =
		pid && !code_is_gone ? processes_rescan(processes, process, time) : NULL;

	/* A kernel thread has no arguments, and is named as ps names it. */
	struct catalog *catalog = processes->catalog;
	uint32_t *command = &catalog_image(catalog, process->image)->command;
	const char *name =
		catalog_string(catalog, catalog_thread(catalog, process->main_thread)->name);
	char bracketed[THREAD_NAME_LENGTH + 3];
	snprintf(bracketed, sizeof(bracketed), "[%s]", !pid ? "kernel" : name[0] ? name : "exited");
	if (!*command)
		TRY(catalog_add_passing_string(catalog, bracketed, command));
	if (!error)
		return NULL;
	return procfs_is_exiting(process_any_thread(process))
		       ? processes_exit(processes, pid, clock_now())
		       : pipeline_warn(processes->pipeline, SOURCE_ALL, process->main_thread, "%s",
				       error_message(error));
}

struct error *processes_fork(struct processes *processes, const struct process *parent,
			     uint32_t pid, uint64_t time)
{
	struct catalog *catalog = processes->catalog;
	if (!parent || processes_find_running(processes, pid))
		return NULL;
	struct image image = *catalog_image(catalog, parent->image);
	image.start_time = time;
	image.pid = pid;
	image.origin = IMAGE_FORK;
	image.parent_pid = parent->pid;

	struct process *child;
	TRY(begin_image(processes, image,
			catalog_string(catalog, catalog_thread(catalog, parent->main_thread)->name),
			&child));
	child->command_known = true;
	child->is_on_uprobes = parent->is_on_uprobes;
	TRY(address_space_inherit(&child->space, &parent->space, time));
	TRY(regions_record_suppressing(processes->pipeline, child->image, &child->space));
	TRY(add_event(processes, child, EVENT_FORK, time));
	return tell(processes, (struct process_change){
				       .kind = PROCESS_STARTED, .process = child, .time = time });
}

struct error *processes_exec(struct processes *processes, uint32_t pid, const char *name,
			     bool watch_broken, uint64_t time)
{
	const struct process *old = processes_find_running(processes, pid);
	struct image image = { .start_time = time, .pid = pid, .origin = IMAGE_EXEC };
	image.parent_pid = old ? catalog_image(processes->catalog, old->image)->parent_pid
			       : read_parent_pid(pid);

	struct process *process;
	TRY(begin_image(processes, image, name, &process));
	process->is_on_uprobes = old && old->is_on_uprobes;
	TRY(tell(processes, (struct process_change){ .kind = old ? PROCESS_EXECED : PROCESS_STARTED,
						     .process = process,
						     .time = time,
						     .watch_broken = watch_broken }));
	return add_event(processes, process, EVENT_EXEC, time);
}

struct error *processes_start_thread(struct processes *processes, uint32_t pid, uint32_t tid)
{
	struct process *process = processes_find_running(processes, pid);
	return process ? map_set(&process->running_threads, tid, 0) : NULL;
}

struct error *processes_end_thread(struct processes *processes, uint32_t pid, uint32_t tid,
				   uint64_t time)
{
	struct process *process = processes_find_running(processes, pid);
	if (!process || !map_find(&process->running_threads, tid))
		return NULL;
	if (process->running_threads.count == 1)
		return processes_exit(processes, pid, time);
	map_remove(&process->running_threads, tid);
	return tell(processes, (struct process_change){ .kind = PROCESS_THREAD_EXITED,
							.process = process,
							.time = time,
							.tid = tid });
}

struct error *processes_exit(struct processes *processes, uint32_t pid, uint64_t time)
{
	struct process *process = processes_find_running(processes, pid);
	if (!process)
		return NULL;
	process->end_time = time;
	process->exited = true;
	processes->running--;
	TRY(tell(processes, (struct process_change){
				    .kind = PROCESS_EXITED, .process = process, .time = time }));
	return VECTOR_PUSH(&processes->exits, process);
}

struct error *processes_write_exits(struct processes *processes, uint64_t time)
{
	for (size_t index = processes->exits.count; index--;) {
		struct process *process = processes->exits.items[index];
		if (process->end_time > time || process->is_being_scanned)
			continue;
		VECTOR_SWAP_REMOVE(&processes->exits, index);
		TRY(tell(processes,
			 (struct process_change){ .kind = PROCESS_EXIT_DUE, .process = process }));
		TRY(add_event(processes, process, EVENT_EXIT, process->end_time));
	}
	return NULL;
}

/* Thread names are only a cache, so it is emptied once most of its threads have exited. */
static void forget_before(struct process *process, uint64_t time)
{
	address_space_forget_before(&process->space, time);
	if (process->named_threads.count > 2 * process->running_threads.count + 64)
		map_deinit(&process->named_threads);
}

struct error *processes_retire(struct processes *processes, uint64_t time)
{
	tid_vector emptied CLEANUP(vector_deinit) = { 0 };
	MAP_FOR_EACH(entry, &processes->by_pid) {
		struct process *process = entry->pointer;
		if (process->end_time < time && !process->is_being_scanned) {
			TRY(VECTOR_PUSH(&emptied, process->pid));
			continue;
		}
		forget_before(process, time);
		while (process->earlier && process->earlier->end_time >= time)
			process = process->earlier;
		TRY(retire(processes, TAKE(process->earlier)));
	}
	VECTOR_FOR_EACH(pid, &emptied) {
		struct process *process = map_get_pointer(&processes->by_pid, *pid);
		map_remove(&processes->by_pid, *pid);
		TRY(retire(processes, process));
	}
	return NULL;
}
