#include "recorder/agent/injected/threads.h"

#include <errno.h>
#include <sys/mman.h>

#include "recorder/agent/engine/writer.h"

enum { FIRST_PLACES = 8, PLACES_TRIED = 32, OTHERS_CHECKED = 2, BEING_CHANGED = UINT32_MAX };

alignas(MACHINE_LARGEST_PAGE) struct known_thread known_threads[FIRST_THREADS];

static_assert(sizeof(known_threads) % MACHINE_LARGEST_PAGE == 0, "a fork zeroes it by whole pages");

static struct known_thread *more_threads(void)
{
	void **place = LOAD(orders.more_threads);
	return place ? LOAD(*place) : NULL;
}

static void map_more_threads(void)
{
	const size_t size = MORE_THREADS * sizeof(struct known_thread);
	void **place = LOAD(orders.more_threads);
	if (!place || LOAD(*place) || session.confined)
		return;
	long table = SYSTEM_CALL(mmap, 0, size, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (table < 0)
		return;
	SYSTEM_CALL(madvise, table, size, MADV_NOHUGEPAGE);
	if (SYSTEM_CALL(madvise, table, size, MADV_WIPEONFORK) != 0 ||
	    !REPLACE(*place, NULL, (void *)table))
		SYSTEM_CALL(munmap, table, size);
}

/* NULL if that entry is not mapped. */
static struct known_thread *entry_at(uint32_t index)
{
	if (index < FIRST_THREADS)
		return &known_threads[index];
	struct known_thread *more = more_threads();
	return more ? &more[index - FIRST_THREADS] : NULL;
}

static uint32_t place_of(uintptr_t pointer, uint32_t attempt)
{
	uint32_t number = hash_of_thread(pointer) + attempt;
	return attempt < FIRST_PLACES ? number % FIRST_THREADS
				      : FIRST_THREADS + number % MORE_THREADS;
}

struct known_thread *threads_find(void)
{
	uintptr_t pointer = read_thread_pointer();
	for (uint32_t attempt = 0; attempt < PLACES_TRIED; attempt++) {
		struct known_thread *thread = entry_at(place_of(pointer, attempt));
		if (!thread || is_own_entry(thread, pointer))
			return thread;
	}
	return NULL;
}

static bool has_at(uintptr_t address, uint32_t value)
{
	return page_is_readable(address & -MACHINE_SMALLEST_PAGE) &&
	       *(const uint32_t *)address == value;
}

/*
 * Where glibc's descriptor ends at the thread pointer, its size differs between versions. The id is
 * then known by the first block of pthread_setspecific after it, which a pointer to itself follows.
 */
static int32_t find_id(uintptr_t pointer, uint32_t tid)
{
	enum { STEP = 16, TO_BLOCK = 0x40, TO_ITS_POINTER = 0x240 };
	static const int32_t offsets[] = { MACHINE_TID_OFFSETS };

	for (int32_t offset = -TO_ITS_POINTER - STEP; offset > -MACHINE_TID_SEARCH;
	     offset -= STEP) {
		uintptr_t place = pointer + offset;
		if (has_at(place, tid) && has_at(place + TO_ITS_POINTER, place + TO_BLOCK))
			return offset;
	}
	for (size_t index = 0; index < ARRAY_LENGTH(offsets); index++) {
		if (has_at(pointer + offsets[index], tid))
			return offsets[index];
	}
	return 0;
}

/* A child of vfork has its parent's descriptor, and must come to the same entry. */
static uint32_t read_own_id(uintptr_t pointer, int32_t *offset)
{
	static int32_t known_offset;

	*offset = LOAD(known_offset);
	if (*offset && *(const int32_t *)(pointer + *offset) > 0)
		return *(const uint32_t *)(pointer + *offset);
	uint32_t tid = session.confined ? FIRST_MADE_UP_TID : SYSTEM_CALL(gettid);
	*offset = find_id(pointer, tid);
	if (*offset)
		STORE(known_offset, *offset);
	return tid;
}

/* The entry must be marked as being changed, and the calling thread must have entered. */
static void forget_thread(struct known_thread *thread)
{
	if (session.active)
		writer_end_thread(&thread->caller.thread);
	thread->caller = (struct caller){ 0 };
}

static uint32_t next_in_use(uint32_t index)
{
	for (uint32_t steps = 0; steps < MAX_KNOWN_THREADS;) {
		index %= MAX_KNOWN_THREADS;
		uint64_t bits = LOAD(accounts.threads_used[index / 64]) >> index % 64;
		if (bits)
			return index + __builtin_ctzll(bits);
		steps += 64 - index % 64;
		index += 64 - index % 64;
	}
	return 0;
}

static void forget_some_that_exited(void)
{
	static uint32_t hand;

	for (unsigned count = 0; count < OTHERS_CHECKED; count++) {
		uint32_t index = next_in_use(LOAD(hand) + 1);
		STORE(hand, index);
		struct known_thread *thread = entry_at(index);
		uint32_t tid = thread ? LOAD(thread->mark.tid) : BEING_CHANGED;
		if (tid == BEING_CHANGED ||
		    (tid &&
		     (!thread->has_own_id || SYSTEM_CALL(tgkill, session.pid, tid, 0) != -ESRCH)) ||
		    !REPLACE(thread->mark.tid, tid, BEING_CHANGED))
			continue;
		STORE(thread->mark.pointer, 0);
		forget_thread(thread);
		__atomic_and_fetch(&accounts.threads_used[index / 64], ~(1ULL << index % 64),
				   __ATOMIC_ACQ_REL);
		STORE(thread->mark.tid, 0);
	}
}

/* The entry of an earlier thread with the same descriptor comes first, and else a free one. */
static struct known_thread *claim_entry(uintptr_t pointer, uint32_t *index)
{
	for (uint32_t attempt = 0; attempt < 2 * PLACES_TRIED; attempt++) {
		if (attempt == PLACES_TRIED + FIRST_PLACES)
			map_more_threads();
		*index = place_of(pointer, attempt % PLACES_TRIED);
		struct known_thread *thread = entry_at(*index);
		if (!thread)
			continue;
		uint32_t tid = LOAD(thread->mark.tid);
		bool fits = attempt < PLACES_TRIED
				    ? LOAD(thread->mark.pointer) == pointer &&
					      tid != BEING_CHANGED && !is_own_entry(thread, pointer)
				    : !tid;
		if (fits && REPLACE(thread->mark.tid, tid, BEING_CHANGED))
			return thread;
	}
	return NULL;
}

static NEVER_INLINE struct known_thread *enter_as_new_thread(void)
{
	uintptr_t pointer = read_thread_pointer();
	if (!pointer)
		return NULL;
	int32_t offset;
	uint32_t tid = read_own_id(pointer, &offset);
	uint32_t index;
	struct known_thread *thread = claim_entry(pointer, &index);
	if (!thread) {
		ADD(accounts.unlisted_calls, 1);
		return NULL;
	}
	__atomic_or_fetch(&accounts.threads_used[index / 64], 1ULL << index % 64, __ATOMIC_ACQ_REL);
	STORE(thread->mark.pointer, 0);
	STORE(thread->mark.depth, 1);
	forget_thread(thread);
	thread->tid_offset = offset;
	thread->has_own_id = offset && !session.confined && SYSTEM_CALL(gettid) == tid;
	STORE(thread->mark.tid, tid);
	STORE(thread->mark.pointer, pointer);
	if (session.active && LOAD(own.revision) && !session.confined)
		forget_some_that_exited();
	return thread;
}

struct known_thread *threads_enter(void)
{
	struct known_thread *thread = thread_at_hand() ?: threads_find();
	if (UNLIKELY(!thread))
		return enter_as_new_thread();
	thread_enter(thread);
	return thread;
}

void threads_abandon_call(void)
{
	struct known_thread *thread = threads_find();
	if (!thread)
		return;
	thread->caller.call.frame = NULL;
	thread_leave(thread);
}
