/*
 * All that a scan knows of a process at one moment. The recorder's main thread gathers it, and then
 * hands it to a thread that analyses it and touches nothing else.
 */
#pragma once

#include "format/catalog_marks.h"
#include "recorder/sources/scan/modules.h"
#include "recorder/sources/scan/snapshot/snapshot.h"

typedef VECTOR(uint64_t) word_list;

struct subject_thread {
	uint32_t tid;
	char name[16];
	uint64_t pointer; /* to its descriptor, below which its thread-local storage lies */
	uint64_t stack_in_use; /* whatever its stack holds below this address is dead */
	bool is_leaving; /* it is the one that ends the process */
	bool may_be_in_call; /* of an allocator, or of the agent that records it */
	bool may_be_in_coroutine; /* its frames do not lead back to where it was started */
	word_list registers;
	/* From the innermost frame outwards: its code, and the address at which it ends. */
	word_list frame_code;
	word_list frame_ends;
};

struct recorded_block {
	struct span span;
	uint32_t stack;
	bool is_doubtful; /* it may have been freed unseen */
	bool is_by_new;
};

struct subject {
	uint32_t pid;
	uint64_t vdso; /* where the recorded program has it, or 0. An exec moves it */
	bool is_complete; /* the recording has every allocation and free since the exec */
	bool is_fork; /* it has the stacks of its parent's other threads, which may hold blocks */
	memory_map smaps; /* from just before the stop */
	id_list epoll_sets; /* their descriptors */
	struct scan_modules modules;

	struct snapshot snapshot;
	VECTOR(struct subject_thread) threads;
	word_list kernel_words; /* which the kernel keeps for it, and will give back */
	uint64_t unreadable_bytes;
	bool is_in_allocator; /* some thread could not be moved out of a call */
	bool is_in_realloc; /* so the recording may have neither the old block nor the new */

	VECTOR(struct recorded_block) recorded;
	id_list calls; /* by a recorded block's stack: a number that its innermost frames share */
	span_list own_mappings; /* those that the program is recorded to have made */
};

/* Drops what one stop has gathered, but for the snapshot's memory, so that another can follow. */
void subject_forget_moment(struct subject *subject);

/* Marks the stacks of the recorded blocks. The analysis may be under way. */
void subject_mark_rows(const struct subject *subject, struct catalog_marks *marks);

void subject_deinit(struct subject *subject);
