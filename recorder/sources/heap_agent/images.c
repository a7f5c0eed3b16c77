/*
 * Accepts the process images whose agents greet the recorder. Where there is no watcher, it also
 * reports their forks, execs and exits.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "recorder/sources/heap_agent/receiver.h"

/* Anyone on the machine can connect and send nothing, so waiting connections are limited. */
enum { MAX_CALLERS = 256, ACCEPTS_IN_A_ROUND = 8192 };

struct error *receiver_listen(struct receiver *receiver)
{
	struct sockaddr_un address;
	socklen_t size = preload_address(receiver->settings.socket, &address);
	receiver->exit_notices = epoll_create1(EPOLL_CLOEXEC);
	receiver->listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (receiver->exit_notices < 0 || receiver->listener < 0 ||
	    bind(receiver->listener, (struct sockaddr *)&address, size) != 0 ||
	    listen(receiver->listener, SOMAXCONN) != 0)
		return error_from_errno(errno, "cannot open a socket for " PRELOAD_LIBRARY);
	TRY(poller_add(receiver->poller, receiver->exit_notices));
	return poller_add(receiver->poller, receiver->listener);
}

struct error *receiver_warn_unseen(struct receiver *receiver, const char *program,
				   const char *cause)
{
	uint32_t id;
	TRY(catalog_add_string(receiver->processes->catalog, program, &id));
	if (map_find(&receiver->warned, id))
		return NULL;
	TRY(map_set(&receiver->warned, id, 0));
	return pipeline_warn(receiver->pipeline, SOURCE_HEAP, EVERY_PROCESS,
			     "the heap of %s is unseen: %s; --via uprobe, as root, may see it",
			     program, cause);
}

static void release_memory(const struct receiver *receiver, struct agent_image *image)
{
	/*
	 * This tells a live agent to stop. The image of one that has ended is left open, since a
	 * forked child that has yet to greet still shares its memory, and would stop too.
	 */
	if (image->memory && !image->ended)
		STORE(image->memory->closed, true);
	if (image->memory)
		munmap(TAKE(image->memory), preload_memory_size(&receiver->settings));
	VECTOR_FOR_EACH(stream, &image->streams)
		free(*stream);
	vector_deinit(&image->streams);
	close_if_open(&(int){ take_descriptor(&image->exit_notice) });
}

void agent_image_destroy(const struct receiver *receiver, struct agent_image *image)
{
	release_memory(receiver, image);
	free(image);
}

/* A file that could shrink, or run out of huge pages, would end the recorder with SIGBUS. */
static struct preload_memory *map_memory(const struct receiver *receiver, int file)
{
	size_t size = preload_memory_size(&receiver->settings);
	int seals = fcntl(file, F_GET_SEALS);
	struct statfs system;
	struct stat status;
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstatfs(file, &system) != 0 ||
	    system.f_type != TMPFS_MAGIC || fstat(file, &status) != 0 ||
	    (size_t)status.st_size != size)
		return NULL;
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

static bool is_command(const struct receiver *receiver, const struct agent_image *image)
{
	return image->pid == (uint32_t)receiver->launch->pid;
}

static void watch_for_exit(const struct receiver *receiver, struct agent_image *image)
{
	if (is_command(receiver, image))
		return;
	image->exit_notice = (int)syscall(SYS_pidfd_open, image->pid, 0);
	image->ended = image->exit_notice < 0 && errno == ESRCH;
	struct epoll_event event = { .events = EPOLLIN | EPOLLONESHOT, .data.ptr = image };
	if (image->exit_notice >= 0 &&
	    epoll_ctl(receiver->exit_notices, EPOLL_CTL_ADD, image->exit_notice, &event) != 0)
		close(take_descriptor(&image->exit_notice));
}

static struct error *add_image(struct receiver *receiver, uint32_t pid,
			       const struct preload_greeting *greeting, int file)
{
	receiver->was_greeted = true;
	TRY(VECTOR_RESERVE(&receiver->images, receiver->images.count + 1));
	struct agent_image *image;
	TRY_ALLOCATE(image, 1);
	*image = (struct agent_image){ .greeting = *greeting, .pid = pid, .exit_notice = -1 };
	image->greeting.name[sizeof(greeting->name) - 1] = '\0';
	VECTOR_FOR_EACH(earlier, &receiver->images) {
		if ((*earlier)->pid == pid && (*earlier)->memory)
			(*earlier)->ended = (*earlier)->replaced = true;
	}
	receiver->images.items[receiver->images.count++] = image;

	image->memory = file >= 0 ? map_memory(receiver, file) : NULL;
	if (image->memory) {
		watch_for_exit(receiver, image);
		return NULL;
	}
	char cause[128];
	snprintf(cause, sizeof(cause), "it shares no memory with the recorder (%s)",
		 strerror(greeting->failure ?: EBADF));
	return receiver_warn_unseen(receiver, image->greeting.name, cause);
}

/* Sets *done unless the greeting has yet to arrive on this connection. */
static struct error *hear_caller(struct receiver *receiver, int caller, bool *done)
{
	struct preload_greeting greeting;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec part = { &greeting, sizeof(greeting) };
	/* The length leaves room for one descriptor, and the kernel closes any more. */
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	ssize_t size = recvmsg(caller, &message, MSG_CMSG_CLOEXEC);
	*done = size >= 0 || errno != EAGAIN;
	const struct cmsghdr *rights = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
	int file AUTO_CLOSE = -1;
	if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&file, CMSG_DATA(rights), sizeof(file));

	if (size == sizeof(greeting) && message.msg_flags & MSG_CTRUNC)
		greeting.failure = EMFILE;

	/* The kernel gives the pid as the recorder's namespace knows it. */
	struct ucred peer;
	socklen_t peer_size = sizeof(peer);
	if (size != sizeof(greeting) || greeting.secret != receiver->settings.secret ||
	    getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0 || peer.pid <= 0)
		return NULL;
	return add_image(receiver, peer.pid, &greeting, file);
}

/* Connections are read in the order of their arrival, which is the order of a pid's images. */
static struct error *hear_callers(struct receiver *receiver)
{
	struct error *error = NULL;
	size_t kept = 0;
	for (size_t index = 0; index < receiver->callers.count; index++) {
		int caller = receiver->callers.items[index];
		bool done = false;
		error = error ?: hear_caller(receiver, caller, &done);
		if (done || receiver->callers.count - index > MAX_CALLERS)
			close(caller);
		else
			receiver->callers.items[kept++] = caller;
	}
	receiver->callers.count = kept;
	return error;
}

static void notice_exits(struct receiver *receiver)
{
	struct epoll_event events[64];
	for (int count;
	     (count = epoll_wait(receiver->exit_notices, events, ARRAY_LENGTH(events), 0)) > 0;) {
		while (count--)
			((struct agent_image *)events[count].data.ptr)->ended = true;
	}
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		if (image->ended || !image->memory || image->exit_notice >= 0)
			continue;
		image->ended = is_command(receiver, image)
				       ? receiver->launch->state == LAUNCH_ENDED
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
	TRY(hear_callers(receiver));
	for (int count = 0; count < ACCEPTS_IN_A_ROUND; count++) {
		int caller AUTO_CLOSE =
			accept4(receiver->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (caller < 0)
			break;
		TRY(poller_add(receiver->poller, caller));
		TRY(VECTOR_PUSH(&receiver->callers, take_descriptor(&caller)));
		TRY(hear_callers(receiver));
	}
	return NULL;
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

/*
 * A process that a signal has killed cannot report its own status. /proc has it until the parent
 * has waited, and from Linux 6.15 the pidfd has it after that (PIDFD_GET_INFO).
 */
static bool ask_for_exit_status(const struct agent_image *image, uint32_t *status)
{
	enum { INFO_EXIT = 8 };
	struct {
		uint64_t mask;
		uint32_t unused[13];
		uint32_t exit_code;
	} info = { .mask = INFO_EXIT };

	if (procfs_exit_status(image->pid, status))
		return true;
	if (ioctl(image->exit_notice, _IOWR(0xff, 11, info), &info) != 0)
		return false;
	*status = info.exit_code;
	return info.mask & INFO_EXIT;
}

static struct error *report_exit(struct receiver *receiver, const struct agent_image *image,
				 uint64_t time)
{
	struct processes *processes = receiver->processes;
	if (image->replaced || !image->process)
		return NULL;
	/* What was live at an exec is no leak, even if nothing was heard of the new program. */
	uint32_t leaving = LOAD(image->memory->leaving);
	if (leaving == LEAVING_FOR_SEEN)
		TRY(receiver_warn_unseen(receiver, "a program",
					 "it ended before it had started up"));
	if (!receiver->feeds_processes || !process_is_running(image->process))
		return NULL;
	if (leaving)
		TRY(processes_exec(processes, image->pid, "", false, time));

	struct process *process = processes_find_running(processes, image->pid);
	uint32_t told = LOAD(image->memory->exit_status);
	process->exit_status = (told - 1) & UINT16_MAX;
	process->exit_known = ask_for_exit_status(image, &process->exit_status) || told;
	return processes_exit(processes, image->pid, time);
}

static bool is_read(const struct agent_image *image)
{
	VECTOR_FOR_EACH(stream, &image->streams) {
		if ((*stream)->tail != (*stream)->head)
			return false;
	}
	return true;
}

struct error *receiver_close_images(struct receiver *receiver, uint64_t time)
{
	time = MAX(time, receiver->pipeline->order.released_time);
	VECTOR_FOR_EACH(entry, &receiver->images) {
		struct agent_image *image = *entry;
		if (!image->memory || !image->ended || !(image->broken || is_read(image)))
			continue;
		TRY(report_exit(receiver, image, time));
		release_memory(receiver, image);
	}
	size_t kept = 0;
	VECTOR_FOR_EACH(entry, &receiver->images) {
		if ((*entry)->memory || (*entry)->process)
			receiver->images.items[kept++] = *entry;
		else
			agent_image_destroy(receiver, *entry);
	}
	receiver->images.count = kept;
	return NULL;
}
