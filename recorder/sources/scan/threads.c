#include "recorder/sources/scan/threads.h"

#include "common/units.h"
#include "recorder/sources/scan/machine.h"

/* A descriptor lies at most this far below the end of its stack's mapping. */
#define ROOM_ABOVE_DESCRIPTOR (16 * KIB)
#define LARGEST_STACK (64 * GIB)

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

static uint64_t storage_size(const struct scan_modules *modules)
{
	uint64_t size = 0;
	VECTOR_FOR_EACH(module, &modules->list) {
		const GElf_Phdr *segment = elf_file_segment(module->binary->elf, PT_TLS);
		if (segment)
			size += roundup(segment->p_memsz, MAX(segment->p_align, sizeof(uint64_t)));
	}
	return size;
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
		uint64_t lowest =
			pointer - MIN(pointer - mapping.start, storage_size(&subject->modules));
		memory.storage = (struct span){ lowest, mapping.end ?: pointer + DESCRIPTOR_SIZE };
		memory.stack = (struct span){ mapping.start, mapping.end ? lowest : 0 };
	}
	const struct area *area = memory_map_find(&subject->snapshot.map, thread->stack_in_use);
	if (area && area->kind == AREA_MAIN_STACK)
		memory.stack = (struct span){ area->start, area->end };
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
	if (!is_listed_descriptor(&reader, pointer) || is_running(subject, pointer))
		return NULL;
	struct span mapping = find_stack_mapping(&reader, pointer);
	if (!mapping.end)
		return NULL;
	if (!is_given_up(&reader, (struct span){ pointer, mapping.end }) ||
	    may_be_starting(subject, pointer))
		mapping.end = pointer;
	TRY(VECTOR_PUSH(pointers, pointer));
	return subject->is_fork ? NULL : VECTOR_PUSH(dead, mapping);
}

struct error *threads_find_finished(const struct subject *subject, struct span span,
				    span_list *dead, word_list *pointers)
{
	struct snapshot_reader reader = { .snapshot = &subject->snapshot };
	for (struct words words; snapshot_next(&reader, &span, &words);) {
		uint64_t end = words.address + words.count * sizeof(uint64_t);
		for (uint64_t at = roundup(words.address, DESCRIPTOR_ALIGNMENT); at < end;
		     at += DESCRIPTOR_ALIGNMENT) {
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
