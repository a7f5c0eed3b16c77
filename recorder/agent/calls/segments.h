/* Records System V's shared memory, whose segments are mappings like any other. */
#pragma once

#include "recorder/agent/engine/events.h"

/* After a call of shmat by that frame's caller, with its result. */
void segment_record(struct thread *thread, const struct frame_record *frame, int id,
		    uintptr_t address);

/* A call of shmdt. Its size is 0 unless the segment was recorded. */
struct detaching {
	uintptr_t address;
	size_t size;
	struct release release;
};

struct detaching segment_begin_detaching(struct thread *thread, uintptr_t address);
void segment_end_detaching(struct thread *thread, const struct detaching *detaching,
			   bool succeeded);
