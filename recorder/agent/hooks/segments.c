/* The hooks of System V's shared memory, whose segments are mappings like any other. */
#include <sys/shm.h>

#include "recorder/agent/engine/events.h"
#include "recorder/agent/hooks/nesting.h"

enum { MAX_ATTACHED = 4096, PAGE_COUNT_BITS = 28 };

/* shmdt is told no size. A slot has a segment's first page above its count of pages, or 0. */
static uint64_t attached[MAX_ATTACHED];
static uint32_t slots_used;

static uint64_t pack(uintptr_t address, size_t size)
{
	return address / MACHINE_PAGE_SIZE << PAGE_COUNT_BITS | howmany(size, MACHINE_PAGE_SIZE);
}

static size_t unpack_size(uint64_t slot)
{
	return slot % (1 << PAGE_COUNT_BITS) * MACHINE_PAGE_SIZE;
}

static bool remember(uintptr_t address, size_t size)
{
	for (uint32_t index = 0; index < MAX_ATTACHED; index++) {
		if (LOAD(attached[index]) || !REPLACE(attached[index], 0, pack(address, size)))
			continue;
		for (uint32_t used; (used = LOAD(slots_used)) <= index;)
			REPLACE(slots_used, used, index + 1);
		return true;
	}
	return false;
}

/* Returns the size of the segment that was there, or 0. */
static size_t forget(uintptr_t address)
{
	for (uint32_t index = LOAD(slots_used); index--;) {
		uint64_t slot = LOAD(attached[index]);
		if (slot >> PAGE_COUNT_BITS == address / MACHINE_PAGE_SIZE && slot &&
		    REPLACE(attached[index], slot, 0))
			return unpack_size(slot);
	}
	return 0;
}

/* 0 if it is unknown. */
static size_t size_of_segment(int id)
{
	struct shmid_ds status = { 0 };
	if (!session.confined)
		SYSTEM_CALL(shmctl, id, IPC_STAT, &status);
	return status.shm_segsz <= unpack_size(UINT64_MAX) ? status.shm_segsz : 0;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved

EXPORT void *shmat(int id, const void *place, int flags)
{
	__typeof__(shmat) *function = NEXT(SHMAT, shmat);
	struct call call = enter(FRAME, NEXT_SHMAT);
	void *result = function(id, place, flags);
	leave(&call);
	if (!call.recorded || result == (void *)-1 || !result)
		return result;
	/* An earlier segment at this address has gone by munmap or SHM_REMAP. */
	forget((uintptr_t)result);
	size_t size = size_of_segment(id);
	if (size && remember((uintptr_t)result, size))
		record_new(&self.thread, call.frame, RECORD_MAP, (uintptr_t)result, size);
	else
		session_count_loss(LOSS_SEGMENT);
	return result;
}

EXPORT int shmdt(const void *place)
{
	__typeof__(shmdt) *function = NEXT(SHMDT, shmdt);
	size_t size = session.active ? forget((uintptr_t)place) : 0;
	if (!size)
		return function(place);
	struct release release = begin_release(&self.thread);
	int result = function(place);
	end_release(&self.thread, release, result == 0, RECORD_UNMAP, (uintptr_t)place, size);
	if (result != 0)
		remember((uintptr_t)place & -MACHINE_PAGE_SIZE, size);
	return result;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
