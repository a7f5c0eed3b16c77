#include "recorder/agent/engine/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

long connection_open(void)
{
	struct sockaddr_un address;
	socklen_t size = preload_address(session.settings.socket, &address);
	long channel = SYSTEM_CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (channel < 0)
		return channel;

	/*
	 * Once the recorder has gone, another user could take its address. A user namespace shows
	 * the recorder's uid as the process's own, or as nobody's along with no pid.
	 */
	struct ucred peer = { 0 };
	socklen_t peer_size = sizeof(peer);
	if (SYSTEM_CALL(connect, channel, &address, size) == 0 &&
	    SYSTEM_CALL(getsockopt, channel, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) == 0 &&
	    (peer.uid == session.settings.recorder_uid || peer.uid == SYSTEM_CALL(geteuid) ||
	     (peer.uid == UINT16_MAX - 1 && SYSTEM_CALL(geteuid) != 0 && !peer.pid) ||
	     peer.uid == 0))
		return channel;
	SYSTEM_CALL(close, channel);
	return -1;
}

bool connection_is_possible(void)
{
	long channel = connection_open();
	return channel >= 0 && SYSTEM_CALL(close, channel) == 0;
}

long connection_create_memory(void)
{
	size_t size = preload_memory_size(&session.settings);
	struct rlimit limit = { 0 };
	SYSTEM_CALL(getrlimit, RLIMIT_FSIZE, &limit);
	if (limit.rlim_max < size)
		return -EFBIG;
	long file = SYSTEM_CALL(memfd_create, "reel-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (file < 0)
		return file;

	/* RLIMIT_FSIZE applies to a memory file too, and exceeding it raises SIGXFSZ. */
	if (limit.rlim_cur < size)
		SYSTEM_CALL(setrlimit, RLIMIT_FSIZE, (&(struct rlimit){ size, limit.rlim_max }));
	long result = SYSTEM_CALL(ftruncate, file, size);
	if (limit.rlim_cur < size)
		SYSTEM_CALL(setrlimit, RLIMIT_FSIZE, &limit);
	result = result ?: SYSTEM_CALL(fcntl, file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
	result = result
			 ?: SYSTEM_CALL(mmap, session.memory, size, PROT_READ | PROT_WRITE,
					MAP_SHARED | (session.memory ? MAP_FIXED : 0), file);
	if (result < 0) {
		SYSTEM_CALL(close, file);
		return result;
	}
	session.memory = (void *)result;
	SYSTEM_CALL(madvise, result, size, MADV_DONTDUMP);
	return file;
}

bool connection_greet(long channel, struct preload_greeting *greeting, int file)
{
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(file))] = { 0 };
	struct iovec part = { greeting, sizeof(*greeting) };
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
	return SYSTEM_CALL(sendmsg, channel, &message, MSG_NOSIGNAL) > 0;
}
