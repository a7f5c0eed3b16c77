#include "recorder/agent/engine/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/time.h>

#include "recorder/agent/engine/patience.h"
#include "recorder/agent/engine/shared_memory.h"

/* The recorder hangs up on callers that stay silent, which a process that lacks a CPU may do. */
enum { MAX_CALLS = 16 };

/*
 * Once the recorder has gone, another user could take its address. A user namespace shows the
 * recorder's uid as the process's own, or as nobody's along with no pid.
 */
static bool is_recorder(long channel)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);
	return SYSTEM_CALL(getsockopt, channel, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == session.settings.recorder_uid || peer.uid == SYSTEM_CALL(geteuid) ||
		(peer.uid == UINT16_MAX - 1 && SYSTEM_CALL(geteuid) != 0 && !peer.pid) ||
		peer.uid == 0);
}

/* A blocking connect sleeps until the recorder accepts another caller, or for the send timeout. */
static long wait_for_turn(long channel, const struct sockaddr_un *address, socklen_t size)
{
	struct timeval nap = { .tv_usec = PATIENCE_NAP / MICROSECOND };
	if (SYSTEM_CALL(setsockopt, channel, SOL_SOCKET, SO_SNDTIMEO, &nap, sizeof(nap)) != 0 ||
	    SYSTEM_CALL(fcntl, channel, F_SETFL, 0) != 0)
		return -ETIMEDOUT;
	/* Each new process starts with fresh patience, so none is spent on a stopped recorder. */
	for (struct patience patience = { 0 }; !recorder_is_stopped();) {
		long result = SYSTEM_CALL(connect, channel, address, size);
		if (result != -EAGAIN && result != -EINTR)
			return result;
		if (!patience_spend(&patience, PATIENCE_NAP))
			break;
	}
	return -ETIMEDOUT;
}

/* Unless it `waits`, a full queue gives -EAGAIN. */
static long call(enum preload_socket socket, bool waits)
{
	struct sockaddr_un address;
	socklen_t size = preload_address(&session.settings, socket, &address);
	long channel = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (channel < 0)
		return channel;
	long failure = SYSTEM_CALL(connect, channel, &address, size);
	if (failure == -EAGAIN && waits)
		failure = wait_for_turn(channel, &address, size);
	if (!failure && is_recorder(channel))
		return channel;
	SYSTEM_CALL(close, channel);
	return failure ?: -ECONNREFUSED;
}

bool connection_is_possible(void)
{
	long channel = call(SOCKET_FOR_MEMORY, false);
	if (channel >= 0)
		SYSTEM_CALL(close, channel);
	return channel >= 0 || channel == -EAGAIN;
}

static long send_and_close(long channel, const struct preload_greeting *greeting, int file)
{
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(file))] = { 0 };
	struct iovec part = { (void *)greeting, sizeof(*greeting) };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	if (file >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		struct cmsghdr *rights = (struct cmsghdr *)control;
		*rights = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(file)),
					    .cmsg_level = SOL_SOCKET,
					    .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(rights), &file, sizeof(file));
	}
	long sent = SYSTEM_CALL(sendmsg, channel, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
	SYSTEM_CALL(close, channel);
	return MIN(sent, 0);
}

static long deliver(long channel, const struct preload_greeting *greeting, int file)
{
	for (int calls = 1; channel >= 0; calls++) {
		long failure = send_and_close(channel, greeting, file);
		if ((failure != -EPIPE && failure != -ECONNRESET) || calls == MAX_CALLS)
			return failure;
		channel =
			file >= 0 ? call(SOCKET_FOR_MEMORY, true) : call(SOCKET_FOR_EXCUSES, false);
	}
	return channel;
}

static long prepare(struct delivery *delivery)
{
	delivery->channel = call(SOCKET_FOR_MEMORY, true);
	if (delivery->channel < 0)
		return delivery->channel;
	delivery->memory = shared_memory_create();
	if (delivery->memory < 0)
		SYSTEM_CALL(close, delivery->channel);
	return MIN(delivery->memory, 0);
}

static long greet(const struct delivery *delivery, const struct preload_greeting *greeting)
{
	long failure = deliver(delivery->channel, greeting, (int)delivery->memory);
	SYSTEM_CALL(close, delivery->memory);
	return failure;
}

static long excuse(const struct preload_greeting *greeting)
{
	return deliver(call(SOCKET_FOR_EXCUSES, false), greeting, -1);
}

const struct courier socket_courier = { prepare, greet, excuse };
