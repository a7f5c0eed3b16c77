#include "recorder/sources/scan/snapshot/descriptors.h"

/* Both C libraries have changed the size of their descriptors. */
enum { SMALLEST_OF_GLIBC = 1024, SMALLEST_OF_MUSL = 160, LARGEST_OF_MUSL = 320 };

/* Before 2.34, glibc fills its descriptor in only if the program has libpthread. */
struct thread_layout thread_layout_at(struct snapshot_reader *reader, uint64_t pointer)
{
	if (!pointer || pointer % sizeof(uint64_t))
		return (struct thread_layout){ 0 };
	for (uint64_t size = SMALLEST_OF_GLIBC; size <= DESCRIPTOR_SIZE;
	     size += DESCRIPTOR_ALIGNMENT) {
		if (is_descriptor_of_glibc(reader, pointer - size))
			return (struct thread_layout){ pointer - size,
						       snapshot_word(reader, pointer) };
	}
	for (uint64_t size = SMALLEST_OF_MUSL; size <= LARGEST_OF_MUSL; size += sizeof(uint64_t)) {
		if (snapshot_word(reader, pointer - size) == pointer - size)
			return (struct thread_layout){
				pointer - size, snapshot_word(reader, pointer - sizeof(uint64_t))
			};
	}
	uint64_t table = snapshot_word(reader, pointer);
	return (struct thread_layout){ table ? pointer : 0, table };
}
