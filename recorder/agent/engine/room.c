#include "recorder/agent/engine/room.h"

#include <sys/resource.h>

#include "common/units.h"
#include "recorder/agent/engine/spare_stack.h"
#include "recorder/agent/own_status.h"

/* A limit that leaves the agent this much is not what holds it back. */
#define AMPLE_ROOM GIB
/* A refusal stands for this many stamps, which is tens of milliseconds on either clock. */
#define REFUSAL_STAMPS (100 * MILLISECOND)

static uint64_t claimed;
static uint64_t budget; /* the most that `claimed` may become */
static uint64_t refused_until;
static bool has_locked_memory;
static enum limit tightest_limit;

static uint64_t soft_limit(int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };
	SYSTEM_CALL(getrlimit, resource, &limit);
	return limit.rlim_cur;
}

static uint64_t less(uint64_t amount, uint64_t part)
{
	return amount - MIN(amount, part);
}

static void measure(UNUSED void *argument)
{
	/* These are in KiB, and stay 0 without /proc. */
	enum { SIZE, DATA, LOCKED };
	struct status_field usage[] = {
		[SIZE] = { "VmSize", 0 }, [DATA] = { "VmData", 0 }, [LOCKED] = { "VmLck", 0 }
	};
	own_status_read(usage, ARRAY_LENGTH(usage));
	uint64_t size = less(usage[SIZE].value * KIB, LOAD(claimed));
	uint64_t data = less(usage[DATA].value * KIB, LOAD(claimed));
	uint64_t free_space = less(soft_limit(RLIMIT_AS), size);
	uint64_t free_data = less(soft_limit(RLIMIT_DATA), data);
	uint64_t most = MIN(free_space, free_data) / ROOM_SHARE_OF_ADDRESS_SPACE;
	enum limit tightest = free_data < free_space ? LIMIT_DATA : LIMIT_ADDRESS_SPACE;

	/*
	 * mlockall fails if the whole address space exceeds the limit on locked memory. That limit
	 * therefore binds any program that fits under it, and no program that is larger.
	 */
	uint64_t lockable = soft_limit(RLIMIT_MEMLOCK);
	uint64_t most_beside_locks = less(lockable, size) / ROOM_SHARE_OF_LOCKABLE;
	if (size && size <= lockable && most_beside_locks < most) {
		most = most_beside_locks;
		tightest = LIMIT_LOCKED_MEMORY;
	}
	STORE(budget, most);
	STORE(tightest_limit, most < AMPLE_ROOM ? tightest : LIMIT_UNKNOWN);
	STORE(has_locked_memory, usage[LOCKED].value != 0);
}

enum limit room_tightest_limit(void)
{
	return LOAD(tightest_limit);
}

void room_measure(void)
{
	if (!session.confined)
		run_on_spare_stack(measure, NULL);
}

bool room_claim(size_t size)
{
	uint64_t now = session_stamp();
	if (now >= LOAD(refused_until))
		room_measure();
	if (ADD(claimed, size) <= LOAD(budget))
		return true;
	room_release(size);
	if (now >= LOAD(refused_until))
		STORE(refused_until, now + REFUSAL_STAMPS);
	return false;
}

void room_release(size_t size)
{
	ADD(claimed, -size);
}

void room_unlock(void *memory, size_t size)
{
	if (LOAD(has_locked_memory) && !session.confined)
		SYSTEM_CALL(munlock, memory, size);
}

void *room_map(size_t size)
{
	if (!room_claim(size))
		return NULL;
	void *memory = map_private_memory(size);
	if (memory)
		room_unlock(memory, size);
	else
		room_release(size);
	return memory;
}

void *room_take(size_t size)
{
	void *memory = map_private_memory(size);
	if (memory)
		ADD(claimed, size);
	return memory;
}
