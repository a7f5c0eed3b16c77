#include "recorder/system/poller.h"

#include <errno.h>
#include <sys/epoll.h>

#include "common/units.h"

struct error *poller_init(struct poller *poller)
{
	poller->descriptor = epoll_create1(EPOLL_CLOEXEC);
	return poller->descriptor < 0 ? error_from_errno(errno, "cannot create an epoll set")
				      : NULL;
}

void poller_deinit(struct poller *poller)
{
	close_if_open(&poller->descriptor);
}

struct error *poller_add(struct poller *poller, int descriptor)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	if (epoll_ctl(poller->descriptor, EPOLL_CTL_ADD, descriptor, &event) != 0)
		return error_from_errno(errno, "cannot add to an epoll set");
	return NULL;
}

void poller_wait(struct poller *poller, uint64_t nanoseconds)
{
	struct epoll_event events[64];
	epoll_wait(poller->descriptor, events, ARRAY_LENGTH(events),
		   (int)((nanoseconds + MILLISECOND - 1) / MILLISECOND));
}
