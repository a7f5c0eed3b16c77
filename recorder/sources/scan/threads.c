#include "recorder/sources/scan/threads.h"

#include "common/units.h"
#include "recorder/sources/scan/snapshot/descriptors.h"

/* A descriptor lies at most this far below the end of its stack's mapping, but for the modules'
 * storage. */
#define ROOM_ABOVE_DESCRIPTOR (16 * KIB)
#define LARGEST_STACK (64 * GIB)

/* musl keeps a thread's argument on its stack, no further than this below its storage. */
enum { MUSL_ROOM_FOR_ARGUMENT = 256 };

/* Storage that follows the thread pointer starts after two words. */
enum { CONTROL_BLOCK_SIZE = 16 };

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

/* How much of that may lie after the thread pointer. */
static uint64_t storage_above(struct storage_users users)
{
	return STORAGE_DIRECTION > 0 ? users.total_size + CONTROL_BLOCK_SIZE : 0;
}

/* Both glibc and musl keep the start and the size of the stack's mapping side by side. */
static struct span find_stack_mapping(const struct subject *subject, uint64_t descriptor)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	uint64_t room =
		ROOM_ABOVE_DESCRIPTOR + storage_above(count_storage_users(&subject->modules));
	for (uint64_t at = descriptor; at < descriptor + DESCRIPTOR_SIZE; at += sizeof(uint64_t)) {
		uint64_t start = snapshot_word(&reader, at);
		uint64_t size = snapshot_word(&reader, at + sizeof(uint64_t));
		if (start && start < descriptor && start % getpagesize() == 0 &&
		    size < LARGEST_STACK && start + size > at && start + size - descriptor <= room)
			return (struct span){ start, start + size };
	}
	return (struct span){ 0 };
}

static uint64_t table_word(struct snapshot_reader *reader, uint64_t table, uint64_t index)
{
	return snapshot_word(reader, (table & -sizeof(uint64_t)) + index * sizeof(uint64_t));
}

/*
 * Only some modules may have their storage right below the descriptor, and the thread's table tells
 * which. An entry has two words in glibc and one in musl, and the first is no module's.
 */
static uint64_t find_start_of_storage(const struct subject *subject, struct thread_layout layout,
				      uint64_t floor)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	struct storage_users users = count_storage_users(&subject->modules);
	uint64_t start = layout.descriptor;
	for (uint64_t index = 1; index <= 2 * users.count; index++) {
		uint64_t address = table_word(&reader, layout.table, index);
		if (address > floor && layout.descriptor - address <= users.total_size)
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
	uint64_t table = thread_layout_at(&reader, thread->pointer).table;
	for (uint64_t index = 1; index <= users.count; index++) {
		uint64_t start = table_word(&reader, table, index);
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
			dead.end = MAX(*end - UNWIND_RED_ZONE, dead.start);
	}
	return dead;
}

struct thread_memory thread_memory_find(const struct subject *subject,
					const struct subject_thread *thread)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	struct thread_layout layout = thread_layout_at(&reader, thread->pointer);
	struct thread_memory memory = { 0 };
	if (layout.descriptor) {
		struct span mapping = find_stack_mapping(subject, layout.descriptor);
		uint64_t lowest = find_start_of_storage(subject, layout, mapping.start);
		uint64_t above = storage_above(count_storage_users(&subject->modules));
		memory.storage = (struct span){
			lowest, mapping.end ?: thread->pointer + (above ?: DESCRIPTOR_SIZE)
		};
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
	uint64_t next = snapshot_word(reader, address + DESCRIPTOR_LIST);
	return next % sizeof(next) == 0 &&
	       snapshot_word(reader, next + sizeof(next)) == address + DESCRIPTOR_LIST;
}

/* musl links the descriptor of a finished thread to itself, and unmaps it when it is joined. */
static bool is_finished_in_musl(struct snapshot_reader *reader, uint64_t address)
{
	uint64_t links = address + MUSL_DESCRIPTOR_PREVIOUS;
	return snapshot_word(reader, links) == address &&
	       snapshot_word(reader, links + sizeof(uint64_t)) == address;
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
static bool may_be_starting(const struct subject *subject, uint64_t descriptor)
{
	VECTOR_FOR_EACH(thread, &subject->threads) {
		VECTOR_FOR_EACH(word, &thread->registers) {
			if (*word == descriptor && !thread->is_leaving)
				return true;
		}
	}
	return false;
}

/* That is the same for all threads of a process. */
static uint64_t find_distance_to_pointer(const struct subject *subject)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	VECTOR_FOR_EACH(thread, &subject->threads) {
		uint64_t descriptor = thread_layout_at(&reader, thread->pointer).descriptor;
		if (descriptor)
			return thread->pointer - descriptor;
	}
	return 0;
}

static struct error *add_finished(const struct subject *subject, uint64_t descriptor, bool is_musls,
				  span_list *dead, word_list *pointers)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	uint64_t pointer = descriptor + find_distance_to_pointer(subject);
	struct thread_layout layout = thread_layout_at(&reader, pointer);
	if (layout.descriptor != descriptor || is_running(subject, pointer))
		return NULL;
	struct span mapping = find_stack_mapping(subject, descriptor);
	if (!mapping.end)
		return NULL;
	struct span kept = { descriptor,
			     STORAGE_DIRECTION > 0 && !is_musls ? pointer : mapping.end };
	if (is_musls)
		kept.start = MAX(find_start_of_storage(subject, layout, mapping.start) -
					 MUSL_ROOM_FOR_ARGUMENT,
				 mapping.start);
	else if (is_given_up(&reader, kept) && !may_be_starting(subject, descriptor))
		kept.start = kept.end;
	TRY(VECTOR_PUSH(pointers, pointer));
	if (subject->is_fork)
		return NULL;
	TRY(VECTOR_PUSH(dead, (struct span){ mapping.start, kept.start }));
	return kept.end < mapping.end ? VECTOR_PUSH(dead, (struct span){ kept.end, mapping.end })
				      : NULL;
}

/* A static program may have either C library. */
struct error *threads_find_finished(const struct subject *subject, struct span span,
				    span_list *dead, word_list *pointers)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	struct snapshot_reader other = reader;
	bool may_have_musl = !subject->modules.has_glibc;
	uint64_t step = may_have_musl ? sizeof(uint64_t) : DESCRIPTOR_ALIGNMENT;
	for (struct words words; snapshot_next(&reader, &span, &words);) {
		uint64_t end = words.address + words.count * sizeof(uint64_t);
		for (uint64_t at = roundup(words.address - DESCRIPTOR_MARK, step) + DESCRIPTOR_MARK;
		     at < end; at += step) {
			uint64_t word = words.items[(at - words.address) / sizeof(uint64_t)];
			uint64_t marked = at - DESCRIPTOR_MARK;
			if (UNLIKELY(word == at) && may_have_musl &&
			    is_finished_in_musl(&other, at))
				TRY(add_finished(subject, at, true, dead, pointers));
			else if (UNLIKELY(word == marked + DESCRIPTOR_MARKED) &&
				 is_listed_descriptor(&other, marked))
				TRY(add_finished(subject, marked, false, dead, pointers));
		}
	}
	return NULL;
}

uint64_t thread_table_block(const struct subject *subject, uint64_t pointer)
{
	/* The entry before the first holds the table's length. */
	enum { ENTRY_SIZE = 16 };

	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	return thread_layout_at(&reader, pointer).table - ENTRY_SIZE;
}
