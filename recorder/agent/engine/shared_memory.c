#include "recorder/agent/engine/shared_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "recorder/agent/engine/room.h"
#include "recorder/agent/ring/memory_file.h"

enum { BLOCKS_UNDER_SECCOMP = 256 };

struct ring_pool ring_pool;

static enum limit limit_on_file; /* LIMIT_UNKNOWN if the file is as large as was asked for */

struct extent {
	size_t offset; /* in the file */
	size_t size;
	size_t first_block; /* from the start of the mapping */
};

/* A segment's mapping takes in the page on which the next one starts. */
static struct extent extent_of(unsigned segment)
{
	size_t start = preload_memory_size(ring_segment_start(segment));
	size_t end = preload_memory_size(ring_segment_start(segment + 1));
	size_t offset = segment ? start & -page_size() : 0;
	return (struct extent){ offset, (end | (page_size() - 1)) + 1 - offset, start - offset };
}

static char *mapping_of(unsigned segment)
{
	char *first_block = (char *)LOAD(ring_pool.segments[segment]);
	return first_block ? first_block - extent_of(segment).first_block : NULL;
}

/*
 * The agent keeps no descriptor for the file. Given an old size of 0, mremap maps a shared file
 * anew from the page that it is pointed at, and as far as it is told.
 */
static void map_segment(struct ring_pool *pool, unsigned last)
{
	if (session.confined || last >= RING_SEGMENTS - 1)
		return;
	struct extent extent = extent_of(last + 1);
	if (!room_claim(extent.size))
		return;
	char *page = mapping_of(last) + (extent.offset - extent_of(last).offset);
	long mapping = SYSTEM_CALL(mremap, page, 0, extent.size, MREMAP_MAYMOVE);
	if (mapping >= 0) {
		room_unlock((void *)mapping, extent.size);
		if (REPLACE(pool->segments[last + 1], NULL,
			    (void *)(mapping + extent.first_block))) {
			session_note_mapping((void *)mapping, extent.size);
			return;
		}
		SYSTEM_CALL(munmap, mapping, extent.size);
	}
	room_release(extent.size);
}

void shared_memory_provide(void)
{
	ring_pool_provide(&ring_pool, BLOCKS_UNDER_SECCOMP);
}

void shared_memory_tell_limit(void)
{
	unsigned last = __builtin_ctz(ring_pool.block_count / RING_MIN_BLOCKS);
	enum limit limit = session.confined ? LIMIT_SECCOMP : room_tightest_limit();
	STORE(session.memory->limit, limit_on_file && mapping_of(last) ? limit_on_file : limit);
}

/* The recorder maps the whole file, and as a rule has the same limit on its address space. */
static uint32_t count_blocks(uint64_t largest_file)
{
	struct rlimit space = { RLIM_INFINITY, RLIM_INFINITY };
	SYSTEM_CALL(getrlimit, RLIMIT_AS, &space);
	uint64_t most = MIN(largest_file, space.rlim_cur / ROOM_SHARE_OF_ADDRESS_SPACE);
	uint32_t count = RING_MIN_BLOCKS;
	limit_on_file = LIMIT_UNKNOWN;
	for (; count < MIN(session.settings.block_count, RING_MAX_BLOCKS); count *= 2) {
		if (preload_memory_size((size_t)count * 2) > most) {
			limit_on_file =
				most == largest_file ? LIMIT_FILE_SIZE : LIMIT_ADDRESS_SPACE;
			break;
		}
	}
	return count;
}

/* RLIMIT_FSIZE applies to a memory file too, and exceeding it raises SIGXFSZ. */
static long set_size(long file, size_t size, const struct rlimit *limit)
{
	if (size <= limit->rlim_cur)
		return SYSTEM_CALL(ftruncate, file, size);
	if (SYSTEM_CALL(setrlimit, RLIMIT_FSIZE, (&(struct rlimit){ size, limit->rlim_max })) != 0)
		return -EFBIG;
	long result = SYSTEM_CALL(ftruncate, file, size);
	SYSTEM_CALL(setrlimit, RLIMIT_FSIZE, limit);
	return result;
}

/*
 * Maps the descriptor, or else the file that has its first page at `page`.
 *
 * A child replaces all that its parent had mapped, and unmaps nothing: if a signal handler has
 * forked it, it may yet return into the middle of a record.
 */
static long map_file(long file, const char *page, uint32_t block_count)
{
	long first = 0;
	for (unsigned segment = 0; segment < RING_SEGMENTS; segment++) {
		char *place = mapping_of(segment);
		if (segment && !place)
			break;
		struct extent extent = extent_of(segment);
		long mapping =
			page ? SYSTEM_CALL(mremap, page, 0, extent.size,
					   MREMAP_MAYMOVE | (place ? MREMAP_FIXED : 0), place)
			     : SYSTEM_CALL(mmap, place, extent.size, PROT_READ | PROT_WRITE,
					   MAP_SHARED | (place ? MAP_FIXED : 0), file,
					   extent.offset);
		if (mapping < 0)
			return mapping;
		SYSTEM_CALL(madvise, mapping, extent.size, MADV_DONTDUMP);
		if (!place)
			session_note_mapping((void *)mapping, extent.size);
		first = first ?: mapping;
		if (page)
			page = (char *)mapping + (extent_of(segment + 1).offset - extent.offset);
	}
	session.memory = (void *)first;
	ring_pool.map_segment = map_segment;
	ring_pool_start(&ring_pool, preload_ring_area(session.memory), block_count);
	return 0;
}

long shared_memory_adopt(const void *page, uint32_t block_count, enum limit limit)
{
	limit_on_file = limit;
	return map_file(-1, page, block_count);
}

long shared_memory_create(void)
{
	struct rlimit limit = { 0 };
	SYSTEM_CALL(getrlimit, RLIMIT_FSIZE, &limit);
	uint32_t block_count = count_blocks(limit.rlim_max);
	long file = SYSTEM_CALL(memfd_create, "reel-heap", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (file < 0)
		return file;
	long failure = set_size(file, preload_memory_size(block_count), &limit);
	failure = failure ?: SYSTEM_CALL(fcntl, file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW);
	failure = failure ?: map_file(file, NULL, block_count);
	if (failure)
		SYSTEM_CALL(close, file);
	return failure ?: file;
}
