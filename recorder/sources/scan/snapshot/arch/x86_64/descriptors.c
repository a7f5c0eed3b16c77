#include "recorder/sources/scan/snapshot/descriptors.h"

struct thread_layout thread_layout_at(struct snapshot_reader *reader, uint64_t pointer)
{
	if (pointer % sizeof(uint64_t) || snapshot_word(reader, pointer) != pointer)
		return (struct thread_layout){ 0 };
	return (struct thread_layout){ pointer, snapshot_word(reader, pointer + sizeof(uint64_t)) };
}
