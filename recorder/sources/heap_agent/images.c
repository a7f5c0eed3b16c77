/*
 * Accepts the process images whose agents greet the recorder. Where there is no watcher, it also
 * reports their forks, execs and exits.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "common/units.h"
#include "recorder/sources/heap_agent/receiver.h"
#include "recorder/system/descriptors.h"
#include "recorder/system/exit_notice.h"

/* A child that is just forked may yet report in its parent's memory that it goes unseen. */
#define KEEP_REMAINS SECOND
/* This is how often the processes are checked that have no pidfd. */
#define EXIT_POLL_INTERVAL (50 * MILLISECOND)

static_assert(sizeof(struct preload_memory) <= MACHINE_SMALLEST_PAGE, "the remains are one page");

void agent_image_let_leave(struct agent_image *image)
{
	STORE(image->memory->leaving_frame, FRAME_MAY_LEAVE);
	wakeup_wake(&image->memory->may_leave, INT_MAX);
}

void agent_image_dismiss(struct agent_image *image)
{
	image->dismissed = true;
	STORE(image->memory->closed, true);
	agent_image_let_leave(image);
	ring_wake_producers(preload_ring_area(image->memory));
}

/* Keeps only the first page. */
static void release_memory(struct agent_image *image)
{
	char *rest = (char *)image->memory + page_size();
	size_t size = preload_memory_size(image->block_count) - page_size();
	/* That page keeps the whole file alive, so a large backlog's pages are freed by hand. */
	if (image->ended &&
	    LOAD(preload_ring_area(image->memory)->blocks_used) > RING_FIRST_SPARE_BLOCKS)
		madvise(rest, size, MADV_REMOVE);
	munmap(rest, size);
	image->remains = TAKE(image->memory);
	VECTOR_FOR_EACH(stream, &image->streams) {
		free((*stream)->slots);
		free(*stream);
	}
	vector_deinit(&image->streams);
	descriptor_close(&image->exit_notice);
}

void agent_image_destroy(struct agent_image *image)
{
	/*
	 * The image of an agent that has ended is left open, since a forked child that has yet to
	 * greet still shares its memory, and would stop too.
	 */
	if (image->memory && !image->ended)
		agent_image_dismiss(image);
	if (image->memory)
		release_memory(image);
	if (image->remains)
		munmap(image->remains, page_size());
	free(image);
}

/*
 * Returns 0 or why it has failed. A file that could shrink, or run out of huge pages, would end the
 * recorder with SIGBUS.
 */
static int map_memory(struct agent_image *image, int file)
{
	int seals = fcntl(file, F_GET_SEALS);
	struct statfs system;
	struct stat status;
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(file, &system) != 0 ||
	    system.f_type != TMPFS_MAGIC || fstat(file, &status) != 0)
		return EBADF;
	uint32_t count = RING_MIN_BLOCKS;
	while (count < RING_MAX_BLOCKS && preload_memory_size(count) < (size_t)status.st_size)
		count *= 2;
	if (preload_memory_size(count) != (size_t)status.st_size)
		return EBADF;
	void *memory = mmap(NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (memory == MAP_FAILED)
		return errno == ENOMEM ? FAILURE_RECORDER_MAPPINGS : errno;
	image->memory = memory;
	image->block_count = count;
	return 0;
}

static bool is_command(const struct receiver *receiver, const struct agent_image *image)
{
	return image->pid == (uint32_t)receiver->launch->pid;
}

static void watch_for_exit(const struct receiver *receiver, struct agent_image *image)
{
	if (is_command(receiver, image))
		return;
	image->exit_notice = exit_notice_open(image->pid);
	image->ended = image->exit_notice < 0 && errno == ESRCH;
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.ptr = image };
	if (image->exit_notice >= 0 &&
	    (image->exit_notice > receiver->highest_exit_notice ||
	     epoll_ctl(receiver->exit_notices, EPOLL_CTL_ADD, image->exit_notice, &event) != 0))
		descriptor_close(&image->exit_notice);
}

/* A new image of a pid ends the earlier ones. One that is unseen is ended with its process. */
static void succeed_earlier_images(struct receiver *receiver, const struct agent_image *image)
{
	bool is_unseen_exec = !image->memory && !image->greeting.parent_key;
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *earlier = *entry;
		if (earlier->pid != image->pid || !earlier->memory)
			continue;
		if (is_unseen_exec)
			STORE(earlier->memory->leaving, LEAVING_FOR_UNSEEN);
		else if (image->memory)
			earlier->ended = earlier->replaced = true;
	}
}

struct error *receiver_add_image(void *context, uint32_t pid,
				 const struct preload_greeting *greeting, int file)
{
	struct receiver *receiver = context;
	receiver->was_greeted = true;
	/* A new process has few spare blocks, and more greetings may be queued. */
	receiver->interval = 0;
	TRY(VECTOR_RESERVE(&receiver->images, receiver->images.count + 1));
	struct agent_image *image;
	TRY_ALLOCATE(image, 1);
	*image = (struct agent_image){ .greeting = *greeting, .pid = pid, .exit_notice = -1 };
	/* The kernel drops a descriptor for which the receiver has no room. */
	int failure = file >= 0 ? map_memory(image, file)
				: greeting->failure ?: FAILURE_RECORDER_DESCRIPTORS;
	succeed_earlier_images(receiver, image);
	if (failure) {
		agent_image_destroy(image);
		return receiver_name_unseen_process(receiver, greeting->name, failure);
	}
	receiver->images.items[receiver->images.count++] = image;
	receiver->sharers++;
	watch_for_exit(receiver, image);
	return NULL;
}

struct error *receiver_hold_image(struct receiver *receiver,
				  const struct preload_greeting *greeting,
				  struct preload_memory *memory, uint32_t block_count,
				  struct agent_image **image)
{
	TRY(VECTOR_RESERVE(&receiver->images, receiver->images.count + 1));
	TRY_ALLOCATE(*image, 1);
	**image = (struct agent_image){ .greeting = *greeting,
					.exit_notice = -1,
					.memory = memory,
					.block_count = block_count,
					.is_held = true,
					.begun = true };
	receiver->images.items[receiver->images.count++] = *image;
	receiver->sharers++;
	return NULL;
}

struct error *receiver_listen(struct receiver *receiver, uint64_t open_files)
{
	struct rlimit own = { 0 };
	getrlimit(RLIMIT_NOFILE, &own);
	receiver->highest_exit_notice = (int)MIN(own.rlim_cur / 2, INT_MAX);
	receiver->exit_notices = epoll_create1(EPOLL_CLOEXEC);
	if (receiver->exit_notices < 0)
		return error_from_errno(errno, "cannot create an epoll set");
	TRY(poller_add(receiver->poller, receiver->exit_notices));
	return callers_listen(&receiver->callers, &receiver->settings, open_files, receiver->poller,
			      (struct greeting_handler){ receiver_add_image, receiver });
}

static void notice_exits(struct receiver *receiver)
{
	struct epoll_event events[64];
	for (int count;
	     (count = epoll_wait(receiver->exit_notices, events, ARRAY_LENGTH(events), 0)) > 0;) {
		while (count--)
			((struct agent_image *)events[count].data.ptr)->ended = true;
	}
	bool command_ended = receiver->launch->state == LAUNCH_ENDED;
	uint64_t now = receiver->clock.latest.time;
	if (!command_ended && now - receiver->exits_polled_at < EXIT_POLL_INTERVAL)
		return;
	receiver->exits_polled_at = now;
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		if (image->ended || !image->memory || image->exit_notice >= 0)
			continue;
		image->ended = is_command(receiver, image)
				       ? command_ended
				       : kill((pid_t)image->pid, 0) != 0 && errno == ESRCH;
	}
}

struct error *receiver_update_images(struct receiver *receiver)
{
	/*
	 * Exits are noticed before greetings are read, so every image of a process that is seen to
	 * have exited has been heard from by the end of this call.
	 */
	notice_exits(receiver);
	return callers_hear(&receiver->callers);
}

static const struct process *find_parent(const struct receiver *receiver,
					 const struct agent_image *image)
{
	const struct preload_greeting *greeting = &image->greeting;
	if (greeting->parent_key) {
		VECTOR_FOR_EACH(other, &receiver->images) {
			if ((*other)->greeting.key == greeting->parent_key)
				return (*other)->process;
		}
		return NULL;
	}
	/* A child of vfork or posix_spawn is first heard of after its exec. */
	uint64_t parent_pid = greeting->parent_pid;
	if (greeting->pid != image->pid && !procfs_status_number(image->pid, "PPid", &parent_pid))
		return NULL;
	return processes_find_running(receiver->processes, parent_pid);
}

struct error *receiver_begin_image(struct receiver *receiver, struct agent_image *image,
				   uint64_t time)
{
	struct processes *processes = receiver->processes;
	image->begun = true;
	if (!receiver->feeds_processes) {
		image->process = processes_find(processes, image->pid, time);
		return NULL;
	}

	time = MAX(time, receiver->pipeline->order.released_time);
	bool forked = image->greeting.parent_key;
	if (forked)
		TRY(processes_exit(processes, image->pid, time)); /* of the pid's earlier process */
	const struct process *parent = find_parent(receiver, image);
	TRY(processes_fork(processes, parent, image->pid, time));
	if (!forked || !parent)
		TRY(processes_exec(processes, image->pid, image->greeting.name, false, time));
	image->process = processes_find_running(processes, image->pid);
	if (forked && !parent)
		error_destroy(processes_rescan(processes, image->process, time));
	return NULL;
}

/* As a script's child is that gets killed at once. It has then allocated nothing. */
static bool was_ended_on_purpose(const struct agent_image *image)
{
	uint32_t status;
	return ask_for_exit_status(image->pid, image->exit_notice, &status) &&
	       WIFSIGNALED(status) &&
	       (WTERMSIG(status) == SIGTERM || WTERMSIG(status) == SIGKILL ||
		WTERMSIG(status) == SIGINT || WTERMSIG(status) == SIGHUP);
}

static struct error *report_exit(struct receiver *receiver, const struct agent_image *image,
				 uint64_t time)
{
	struct processes *processes = receiver->processes;
	if (image->replaced || !image->process)
		return NULL;
	/* What was live at an exec is no leak, even if nothing was heard of the new program. */
	uint32_t leaving = LOAD(image->memory->leaving);
	if (leaving == LEAVING_FOR_SEEN && !was_ended_on_purpose(image))
		TRY(receiver_warn_unstarted(receiver, "a program"));
	if (!receiver->feeds_processes || !process_is_running(image->process))
		return NULL;
	if (leaving)
		TRY(processes_exec(processes, image->pid, "", false, time));

	struct process *process = processes_find_running(processes, image->pid);
	uint32_t told = LOAD(image->memory->exit_status);
	process->exit_status = (told - 1) & UINT16_MAX;
	process->exit_known =
		ask_for_exit_status(image->pid, image->exit_notice, &process->exit_status) || told;
	return processes_exit(processes, image->pid, time);
}

static bool is_read(const struct agent_image *image)
{
	VECTOR_FOR_EACH(stream, &image->streams) {
		if (ring_backlog(&(*stream)->ring))
			return false;
	}
	return true;
}

struct error *receiver_close_images(struct receiver *receiver, uint64_t time)
{
	uint64_t now = receiver->clock.latest.time;
	time = MAX(time, receiver->pipeline->order.released_time);
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		if (image->remains && now - image->closed_at >= KEEP_REMAINS) {
			if (!image->broken)
				TRY(receiver_report_unseen(receiver, image, image->remains));
			munmap(TAKE(image->remains), page_size());
		}
		if (!image->memory || !image->ended || !(image->broken || is_read(image)))
			continue;
		TRY(report_exit(receiver, image, time));
		release_memory(image);
		image->closed_at = now;
	}
	size_t kept = 0;
	VECTOR_FOR_EACH(entry, &receiver->images) {
		if ((*entry)->memory || (*entry)->remains || (*entry)->process || (*entry)->is_held)
			receiver->images.items[kept++] = *entry;
		else
			agent_image_destroy(*entry);
	}
	receiver->images.count = kept;
	return NULL;
}
