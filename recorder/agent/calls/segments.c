#include "recorder/agent/calls/segments.h"

#include <sys/shm.h>

enum { MAX_ATTACHED = 4096, PAGE_COUNT_BITS = 28 };

/* shmdt is told no size. A slot has a segment's first page above its count of pages, or 0. */
static uint64_t attached[MAX_ATTACHED];
static uint32_t slots_used;

static uint64_t pack(uintptr_t address, size_t size)
{
	return address / MACHINE_SMALLEST_PAGE << PAGE_COUNT_BITS |
	       roundup(size, page_size()) / MACHINE_SMALLEST_PAGE;
}

static size_t unpack_size(uint64_t slot)
{
	return slot % (1 << PAGE_COUNT_BITS) * MACHINE_SMALLEST_PAGE;
}

static bool remember(uintptr_t address, size_t size)
{
	for (uint32_t index = 0; index < MAX_ATTACHED; index++) {
		if (LOAD(attached[index]) || !REPLACE(attached[index], 0, pack(address, size)))
			continue;
		raise_to(&slots_used, index + 1);
		return true;
	}
	return false;
}

/* Returns the size of the segment that was there, or 0. */
static size_t forget(uintptr_t address)
{
	for (uint32_t index = LOAD(slots_used); index--;) {
		uint64_t slot = LOAD(attached[index]);
		if (slot >> PAGE_COUNT_BITS == address / MACHINE_SMALLEST_PAGE && slot &&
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

void segment_record(struct thread *thread, const struct frame_record *frame, int id,
		    uintptr_t address)
{
	if (address == UINTPTR_MAX || !address)
		return;
	/* An earlier segment at this address has gone by munmap or SHM_REMAP. */
	forget(address);
	size_t size = size_of_segment(id);
	if (size && remember(address, size))
		record_new(thread, frame, RECORD_MAP, address, size);
	else
		session_count_loss(LOSS_SEGMENT);
}

struct detaching segment_begin_detaching(struct thread *thread, uintptr_t address)
{
	size_t size = session.active ? forget(address) : 0;
	return (struct detaching){ address, size,
				   size ? begin_release(thread) : (struct release){ 0 } };
}

void segment_end_detaching(struct thread *thread, const struct detaching *detaching, bool succeeded)
{
	if (!detaching->size)
		return;
	end_release(thread, detaching->release, succeeded, RECORD_UNMAP, detaching->address,
		    detaching->size);
	if (!succeeded)
		remember(detaching->address & -page_size(), detaching->size);
}
