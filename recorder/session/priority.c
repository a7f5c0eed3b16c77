#include "recorder/session/priority.h"

#include <sched.h>
#include <sys/resource.h>

#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/user.h"

#define LONGEST_BURST (20 * MILLISECOND)
#define SHORTEST_REST (200 * MICROSECOND)

static void hurry(struct priority *priority, bool wanted)
{
	if (!priority->may_hurry || priority->hurrying == wanted)
		return;
	int policy = (wanted ? SCHED_FIFO : SCHED_OTHER) | SCHED_RESET_ON_FORK;
	priority->may_hurry =
		sched_setscheduler(0, policy, &(struct sched_param){ .sched_priority = wanted }) ==
		0;
	priority->hurrying = wanted;
}

void priority_init(struct priority *priority, bool may_hurry)
{
	/* A user who has started the recorder under nice or chrt keeps the priority they chose. */
	bool unchosen =
		getpriority(PRIO_PROCESS, gettid()) == 0 && sched_getscheduler(0) == SCHED_OTHER;
	*priority = (struct priority){ .may_hurry = may_hurry && unchosen &&
						    may_raise_priority(RLIMIT_RTPRIO),
				       .awake_since = clock_now() };
	if (unchosen && may_raise_priority(RLIMIT_NICE))
		setpriority(PRIO_PROCESS, gettid(), -10);
	hurry(priority, true);
}

void priority_rest(struct priority *priority, struct poller *poller, uint64_t longest)
{
	uint64_t before = clock_now();
	if (longest) {
		hurry(priority, true);
		poller_wait(poller, longest);
	}
	uint64_t now = clock_now();
	if (now - before >= SHORTEST_REST)
		priority->awake_since = now;
	hurry(priority, now - priority->awake_since < LONGEST_BURST);
}

void priority_deinit(struct priority *priority)
{
	hurry(priority, false);
}
