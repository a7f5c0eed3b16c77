#include "recorder/sources/scan/threads.h"

#include "common/units.h"
#include "recorder/sources/scan/machine.h"

/* A descriptor lies at most this far below the end of its stack's mapping. */
#define ROOM_ABOVE_DESCRIPTOR (16 * KIB)
#define LARGEST_STACK (64 * GIB)

/* musl keeps a thread's argument on its stack, no further than this below its storage. */
enum { MUSL_ROOM_FOR_ARGUMENT = 256 };

/* Both glibc and musl keep the start and the size of the stack's mapping side by side. */
static struct span find_stack_mapping(struct snapshot_reader *reader, uint64_t pointer)
{
	for (uint64_t at = pointer; at < pointer + DESCRIPTOR_SIZE; at += sizeof(uint64_t)) {
		uint64_t start = snapshot_word(reader, at);
		uint64_t size = snapshot_word(reader, at + sizeof(uint64_t));
		if (start && start < pointer && start % getpagesize() == 0 &&
		    size < LARGEST_STACK && start + size > at &&
		    start + size - pointer <= ROOM_ABOVE_DESCRIPTOR)
			return (struct span){ start, start + size };
	}
	return (struct span){ 0 };
}

/* The modules that have thread-local storage. */
struct storage_users {
	uint64_t count;
	uint64_t total_size;
	uint64_t largest_size;
};

static struct storage_users count_storage_users(const struct scan_modules *modules)
{
	struct storage_users users = { 0 };
	VECTOR_FOR_EACH(module, &modules->list) {
		const GElf_Phdr *segment = elf_file_segment(module->binary->elf, PT_TLS);
		if (!segment)
			continue;
		users.count++;
		users.total_size += segment->p_memsz + MAX(segment->p_align, sizeof(uint64_t));
		users.largest_size = MAX(users.largest_size, segment->p_memsz);
	}
	return users;
}

static uint64_t table_word(struct snapshot_reader *reader, uint64_t pointer, uint64_t index)
{
	uint64_t table = snapshot_word(reader, (pointer & -sizeof(uint64_t)) + DESCRIPTOR_DTV);
	return snapshot_word(reader, (table & -sizeof(uint64_t)) + index * sizeof(uint64_t));
}

/*
 * Only some modules have their storage right below the descriptor, and the thread's table tells
 * which. An entry has two words in glibc and one in musl, and the first is no module's.
 */
static uint64_t find_start_of_storage(const struct subject *subject, uint64_t pointer,
				      uint64_t floor)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	struct storage_users users = count_storage_users(&subject->modules);
	uint64_t start = pointer;
	for (uint64_t index = 1; index <= 2 * users.count; index++) {
		uint64_t address = table_word(&reader, pointer, index);
		if (address > floor && pointer - address <= users.total_size)
			start = MIN(start, address);
	}
	return start;
}

struct error *thread_add_later_storage(const struct subject *subject,
				       const struct subject_thread *thread, span_list *spans)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	struct storage_users users = count_storage_users(&subject->modules);
	struct span first = thread_memory_find(subject, thread).storage;
	for (uint64_t index = 1; index <= users.count; index++) {
		uint64_t start = table_word(&reader, thread->pointer, index);
		if (!span_holds(first, start) && memory_map_find(&subject->snapshot.map, start))
			TRY(VECTOR_PUSH(spans, (struct span){ start, start + users.largest_size }));
	}
	return NULL;
}

/*
 * A thread that is on another stack may come back to any part of its own. That other stack may be
 * an array on its own, with frames in use below it: a signal's frame leads to those, but nothing
 * does from a coroutine.
 */
static struct span find_dead_part(const struct subject_thread *thread, struct span stack)
{
	struct span dead = { stack.start, thread->stack_in_use };
	if (!span_holds(stack, dead.end) || thread->may_be_in_coroutine)
		return (struct span){ 0 };
	VECTOR_FOR_EACH(end, &thread->frame_ends) {
		if (span_holds(dead, *end))
			dead.end = MAX(*end - RED_ZONE, dead.start);
	}
	return dead;
}

struct thread_memory thread_memory_find(const struct subject *subject,
					const struct subject_thread *thread)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	uint64_t pointer = thread->pointer;
	struct thread_memory memory = { 0 };
	if (pointer % sizeof(uint64_t) == 0 && pointer &&
	    snapshot_word(&reader, pointer) == pointer) {
		struct span mapping = find_stack_mapping(&reader, pointer);
		uint64_t lowest = find_start_of_storage(subject, pointer, mapping.start);
		memory.storage = (struct span){ lowest, mapping.end ?: pointer + DESCRIPTOR_SIZE };
		memory.stack = (struct span){ mapping.start, mapping.end ? lowest : 0 };
	}
	const struct area *area = memory_map_find(&subject->snapshot.map, thread->stack_in_use);
	if (area && area->kind == AREA_MAIN_STACK)
		memory.stack = (struct span){ area->start, area->end };
	memory.dead = find_dead_part(thread, memory.stack);
	return memory;
}

/* A stack that the program has supplied is taken off glibc's lists, and is the program's again. */
static bool is_listed_descriptor(struct snapshot_reader *reader, uint64_t address)
{
	if (snapshot_word(reader, address + DESCRIPTOR_SELF) != address)
		return false;
	uint64_t next = snapshot_word(reader, address + DESCRIPTOR_LIST);
	return next % sizeof(next) == 0 &&
	       snapshot_word(reader, next + sizeof(next)) == address + DESCRIPTOR_LIST;
}

/* musl links the descriptor of a finished thread to itself, and unmaps it when it is joined. */
static bool is_finished_in_musl(struct snapshot_reader *reader, uint64_t address)
{
	return snapshot_word(reader, address + DESCRIPTOR_SELF) == address &&
	       snapshot_word(reader, address + MUSL_DESCRIPTOR_NEXT) == address;
}

/*
 * A thread's argument and result are the program's until it is joined, which sets its id to -1. A
 * detached one is marked as joined by itself.
 */
static bool is_given_up(struct snapshot_reader *reader, struct span descriptor)
{
	if ((int32_t)snapshot_word(reader, descriptor.start + DESCRIPTOR_TID) == -1)
		return true;
	for (uint64_t at = descriptor.start + DESCRIPTOR_TID; at < descriptor.end;
	     at += sizeof(uint64_t)) {
		if (snapshot_word(reader, at) == descriptor.start)
			return true;
	}
	return false;
}

static bool is_running(const struct subject *subject, uint64_t pointer)
{
	VECTOR_FOR_EACH(thread, &subject->threads) {
		if (thread->pointer == pointer)
			return true;
	}
	return false;
}

/* pthread_create fills an old descriptor in before the kernel gives it a new id. */
static bool may_be_starting(const struct subject *subject, uint64_t pointer)
{
	VECTOR_FOR_EACH(thread, &subject->threads) {
		VECTOR_FOR_EACH(word, &thread->registers) {
			if (*word == pointer && !thread->is_leaving)
				return true;
		}
	}
	return false;
}

static struct error *add_if_finished(const struct subject *subject, uint64_t pointer,
				     span_list *dead, word_list *pointers)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	bool is_musls = !subject->modules.has_glibc && is_finished_in_musl(&reader, pointer);
	if (!(is_musls || is_listed_descriptor(&reader, pointer)) || is_running(subject, pointer))
		return NULL;
	struct span mapping = find_stack_mapping(&reader, pointer);
	if (!mapping.end)
		return NULL;
	if (is_musls)
		mapping.end = MAX(find_start_of_storage(subject, pointer, mapping.start) -
					  MUSL_ROOM_FOR_ARGUMENT,
				  mapping.start);
	else if (!is_given_up(&reader, (struct span){ pointer, mapping.end }) ||
		 may_be_starting(subject, pointer))
		mapping.end = pointer;
	TRY(VECTOR_PUSH(pointers, pointer));
	return subject->is_fork ? NULL : VECTOR_PUSH(dead, mapping);
}

struct error *threads_find_finished(const struct subject *subject, struct span span,
				    span_list *dead, word_list *pointers)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	uint64_t step = subject->modules.has_glibc ? DESCRIPTOR_ALIGNMENT : sizeof(uint64_t);
	for (struct words words; snapshot_next(&reader, &span, &words);) {
		uint64_t end = words.address + words.count * sizeof(uint64_t);
		for (uint64_t at = roundup(words.address, step); at < end; at += step) {
			if (UNLIKELY(words.items[(at - words.address) / sizeof(uint64_t)] == at))
				TRY(add_if_finished(subject, at, dead, pointers));
		}
	}
	return NULL;
}

uint64_t thread_table_block(const struct subject *subject, uint64_t pointer)
{
	/* The entry before the first holds the table's length. */
	enum { ENTRY_SIZE = 16 };

	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	return snapshot_word(&reader, (pointer & -sizeof(uint64_t)) + DESCRIPTOR_DTV) - ENTRY_SIZE;
}
