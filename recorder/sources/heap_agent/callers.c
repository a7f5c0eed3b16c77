#include "recorder/sources/heap_agent/callers.h"

#include <errno.h>
#include <stdio.h>

#include "common/cleanup.h"
#include "common/macros.h"
#include "recorder/system/small_file.h"

/*
 * Memory files can be in flight in the queue and in silent connections. Each of the two gets this
 * share of the command's limit, which leaves it most of the descriptors that it could send.
 */
enum { SHARE_OF_OPEN_FILES = 16, MAX_SILENT = 256 };

/* The kernel silently cuts a queue to this length. */
static size_t longest_queue(void)
{
	enum { OLDEST_DEFAULT = 128 };

	uint64_t length = small_file_number("/proc/sys/net/core/somaxconn", "");
	return length == UINT64_MAX ? OLDEST_DEFAULT : MIN(length, SOMAXCONN);
}

static struct error *open_listener(struct callers *callers, enum preload_socket which, size_t queue)
{
	callers->queue_lengths[which] = queue;
	struct sockaddr_un address;
	socklen_t size = preload_address(callers->settings, which, &address);
	int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	callers->listeners[which] = listener;
	if (listener < 0 || bind(listener, (struct sockaddr *)&address, size) != 0 ||
	    listen(listener, (int)queue) != 0)
		return error_from_errno(errno, "cannot open a socket for " PRELOAD_LIBRARY);
	return poller_add(callers->poller, listener);
}

struct error *callers_listen(struct callers *callers, const struct preload_settings *settings,
			     uint64_t open_files, struct poller *poller,
			     struct greeting_handler handler)
{
	*callers = NO_CALLERS;
	callers->settings = settings;
	callers->poller = poller;
	callers->handler = handler;
	uint64_t share = MAX(open_files / SHARE_OF_OPEN_FILES, 2);
	size_t longest = longest_queue();
	callers->max_silent = MIN(share, MAX_SILENT);
	TRY(open_listener(callers, SOCKET_FOR_MEMORY, MIN(share, longest)));
	return open_listener(callers, SOCKET_FOR_EXCUSES, longest);
}

void callers_close(struct callers *callers)
{
	for (int which = 0; which < PRELOAD_SOCKET_COUNT; which++)
		descriptor_close(&callers->listeners[which]);
	descriptors_close(&callers->silent);
}

/* Sets *done unless the greeting has yet to arrive on this connection. */
static struct error *hear_caller(struct callers *callers, int caller, bool *done)
{
	struct preload_greeting greeting;
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct iovec part = { &greeting, sizeof(greeting) };
	/* The length leaves room for one descriptor, and the kernel closes any more. */
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	/*
	 * The kernel looks for a message and then for a hang-up, and reports the end if both came
	 * in between. So only a second read can tell that there is none.
	 */
	struct msghdr unread = message;
	ssize_t size = recvmsg(caller, &message, MSG_CMSG_CLOEXEC);
	if (size == 0) {
		message = unread;
		size = recvmsg(caller, &message, MSG_CMSG_CLOEXEC);
	}
	*done = size >= 0 || errno != EAGAIN;
	const struct cmsghdr *rights = size >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
	int file AUTO_CLOSE = -1;
	if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&file, CMSG_DATA(rights), sizeof(file));

	struct ucred peer;
	socklen_t peer_size = sizeof(peer);
	if (size != sizeof(greeting) || greeting.secret != callers->settings->secret ||
	    getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0 || peer.pid <= 0)
		return NULL;
	greeting.name[sizeof(greeting.name) - 1] = '\0';
	return callers->handler.take(callers->handler.context, peer.pid, &greeting, file);
}

/*
 * Anyone on the machine can connect and send nothing, so the oldest connections are dropped. After
 * the shutdown, a greeting has either arrived, or its sender gets EPIPE and calls again.
 */
static struct error *hear_silent(struct callers *callers)
{
	descriptor_vector *silent = &callers->silent;
	struct error *error = NULL;
	size_t kept = 0;
	for (size_t index = 0; index < silent->count; index++) {
		int caller = silent->items[index];
		if (silent->count - index > callers->max_silent)
			shutdown(caller, SHUT_RD);
		bool done = false;
		error = error ?: hear_caller(callers, caller, &done);
		if (done)
			close(caller);
		else
			silent->items[kept++] = caller;
	}
	silent->count = kept;
	return error;
}

/* A queue holds one more than its length. Taking that many gets all that it held at the start. */
static struct error *accept_callers(struct callers *callers, enum preload_socket which)
{
	for (size_t count = 0; count <= callers->queue_lengths[which]; count++) {
		int caller AUTO_CLOSE = accept4(callers->listeners[which], NULL, NULL,
						SOCK_CLOEXEC | SOCK_NONBLOCK);
		if (caller < 0)
			return NULL;
		TRY(poller_add(callers->poller, caller));
		TRY(VECTOR_PUSH(&callers->silent, take_descriptor(&caller)));
		/* An earlier image of the same process may have spoken since it was last heard. */
		TRY(hear_silent(callers));
	}
	callers->may_have_missed |= which == SOCKET_FOR_EXCUSES;
	return NULL;
}

struct error *callers_hear(struct callers *callers)
{
	TRY(hear_silent(callers));
	TRY(accept_callers(callers, SOCKET_FOR_MEMORY));
	return accept_callers(callers, SOCKET_FOR_EXCUSES);
}
