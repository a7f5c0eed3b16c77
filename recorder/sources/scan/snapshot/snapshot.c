#include "recorder/sources/scan/snapshot/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "common/starts_with.h"
#include "common/units.h"
#include "recorder/system/clock.h"
#include "recorder/system/path_text.h"

/* The deadline is looked at after each batch. */
#define LARGEST_BATCH (16 * MIB)

#define LARGEST_SHARED_FILE (64 * MIB)

/* The bits of an entry of /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)
#define PAGE_IS_GUARD (UINT64_C(1) << 58)

enum { ENTRIES_AT_ONCE = 8192 };

void snapshot_deinit(struct snapshot *snapshot)
{
	memory_map_deinit(&snapshot->map);
	vector_deinit(&snapshot->runs);
	vector_deinit(&snapshot->copies);
	if (snapshot->memory)
		munmap(snapshot->memory, snapshot->capacity);
	*snapshot = (struct snapshot){ 0 };
}

/* A large file that is mapped shared is a database, which outlasts the process and its addresses.
 */
static bool may_hold_pointers(const struct area *area)
{
	if (area->is_reels || area->kind != AREA_FILE)
		return !area->is_reels;
	if (!area->inode || (area->is_executable && !area->is_writable))
		return false;
	return !area->is_shared || (area->is_writable && !starts_with(area->name, "/dev/") &&
				    area->end - area->start <= LARGEST_SHARED_FILE);
}

struct snapshot_cost snapshot_estimate(const memory_map *smaps)
{
	struct snapshot_cost cost = { 0 };
	VECTOR_FOR_EACH(area, smaps) {
		uint64_t kib = area->is_shared ? area->resident_kib : area->anonymous_kib;
		if (!may_hold_pointers(area))
			continue;
		if (!area->is_readable) {
			cost.unreadable_bytes += kib * KIB;
			continue;
		}
		cost.bytes += (kib + area->uncounted_kib) * KIB;
		cost.address_space += area->end - area->start;
	}
	return cost;
}

static struct error *make_room(struct snapshot *snapshot, uint64_t bytes)
{
	if (bytes <= snapshot->capacity)
		return NULL;
	void *memory = snapshot->memory
			       ? mremap(snapshot->memory, snapshot->capacity, bytes, MREMAP_MAYMOVE)
			       : mmap(NULL, bytes, PROT_READ | PROT_WRITE,
				      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return error_from_errno(errno, "the recorder cannot get %s for a copy",
					format_size(bytes).text);
	snapshot->memory = memory;
	snapshot->capacity = bytes;
	madvise(memory, bytes, MADV_DONTDUMP);
	madvise(memory, bytes, MADV_DONTFORK);
	madvise(memory, bytes, MADV_HUGEPAGE);
	return NULL;
}

struct error *snapshot_reserve(struct snapshot *snapshot, uint64_t bytes)
{
	TRY(make_room(snapshot, bytes));
	for (uint64_t at = 0, step = getpagesize(); at < bytes; at += step)
		((volatile char *)snapshot->memory)[at] = 0;
	return NULL;
}

static struct error *check_deadline(uint64_t deadline)
{
	return clock_now() < deadline ? NULL : error_of_kind(ETIMEDOUT, "the copy took too long");
}

static bool was_written(const struct area *area, uint64_t entry)
{
	return entry & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED) && !(entry & PAGE_IS_GUARD) &&
	       (area->is_shared || !(entry & PAGE_IS_OF_FILE));
}

static struct error *list_written_pages(int pagemap, const struct area *area, uint64_t deadline,
					uint64_t *entries, span_list *runs)
{
	const uint64_t page = getpagesize();
	size_t earlier = runs->count;
	for (uint64_t address = area->start; address < area->end;) {
		size_t wanted = MIN((area->end - address) / page, ENTRIES_AT_ONCE);
		ssize_t size = pread(pagemap, entries, wanted * sizeof(*entries),
				     (off_t)(address / page * sizeof(*entries)));
		if (size <= 0)
			return error_from_errno(size ? errno : ESRCH, "its pages cannot be listed");
		for (size_t index = 0; index < size / sizeof(*entries); index++, address += page) {
			if (!was_written(area, entries[index]))
				continue;
			if (runs->count > earlier && runs->items[runs->count - 1].end == address)
				runs->items[runs->count - 1].end += page;
			else
				TRY(VECTOR_PUSH(runs, (struct span){ address, address + page }));
		}
		TRY(check_deadline(deadline));
	}
	return NULL;
}

static struct error *list_runs(struct snapshot *snapshot, uint32_t tid, uint64_t deadline)
{
	int pagemap AUTO_CLOSE =
		open(path_printf("/proc/%u/pagemap", tid).text, O_RDONLY | O_CLOEXEC);
	if (pagemap < 0)
		return error_from_errno(errno, "its pages cannot be listed");
	uint64_t *entries AUTO_FREE = malloc(ENTRIES_AT_ONCE * sizeof(*entries));
	TRY_MEMORY(entries);
	snapshot->runs.count = 0;
	VECTOR_FOR_EACH(area, &snapshot->map) {
		if (area->is_readable && may_hold_pointers(area))
			TRY(list_written_pages(pagemap, area, deadline, entries, &snapshot->runs));
	}
	return NULL;
}

/* How far the copying has come. */
struct progress {
	size_t run;
	uint64_t within_run;
	uint64_t copied;
};

static void advance(struct progress *progress, const span_list *runs, uint64_t bytes)
{
	progress->copied += bytes;
	progress->within_run += bytes;
	for (; progress->run < runs->count; progress->run++) {
		const struct span *run = &runs->items[progress->run];
		if (progress->within_run < run->end - run->start)
			break;
		progress->within_run -= run->end - run->start;
	}
}

static struct error *copy_batch(struct snapshot *snapshot, uint32_t tid, struct progress *progress)
{
	struct iovec remote[IOV_MAX];
	struct iovec local = { snapshot->memory + progress->copied, 0 };
	size_t count = 0;
	for (; count < IOV_MAX && progress->run + count < snapshot->runs.count &&
	       local.iov_len < LARGEST_BATCH;
	     count++) {
		struct span run = snapshot->runs.items[progress->run + count];
		run.start += count ? 0 : progress->within_run;
		remote[count].iov_base = (void *)run.start;
		remote[count].iov_len = MIN(run.end - run.start, LARGEST_BATCH - local.iov_len);
		local.iov_len += remote[count].iov_len;
	}
	ssize_t size = process_vm_readv((pid_t)tid, &local, 1, remote, count, 0);
	if (size < 0 && errno != EFAULT)
		return error_from_errno(errno, "its memory cannot be read");
	if (size <= 0) {
		size = getpagesize();
		memset(local.iov_base, 0, size);
		snapshot->unreadable_bytes += size;
	}
	advance(progress, &snapshot->runs, size);
	return NULL;
}

struct error *snapshot_take(struct snapshot *snapshot, uint32_t tid, uint64_t deadline)
{
	TRY(memory_map_read(tid, "maps", &snapshot->map));
	TRY(list_runs(snapshot, tid, deadline));
	uint64_t bytes = 0;
	VECTOR_FOR_EACH(run, &snapshot->runs)
		bytes += run->end - run->start;
	TRY(make_room(snapshot, bytes));
	snapshot->unreadable_bytes = 0;
	for (struct progress progress = { 0 }; progress.copied < bytes;) {
		TRY(check_deadline(deadline));
		TRY(copy_batch(snapshot, tid, &progress));
	}

	const char *copy = snapshot->memory;
	snapshot->copies.count = 0;
	VECTOR_FOR_EACH(run, &snapshot->runs) {
		TRY(VECTOR_PUSH(&snapshot->copies, (const uint64_t *)copy));
		copy += run->end - run->start;
	}
	return NULL;
}

bool snapshot_seek(struct snapshot_reader *reader, uint64_t address)
{
	const struct snapshot *snapshot = reader->snapshot;
	size_t index = spans_search(&snapshot->runs, address);
	if (index == snapshot->runs.count)
		return false;
	reader->run = snapshot->runs.items[index];
	reader->copy = snapshot->copies.items[index];
	return true;
}
