#include "recorder/kernel/perf_event.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "recorder/system/path_text.h"
#include "recorder/system/small_file.h"

int perf_event_open(struct perf_event_attr *attributes, int tid, int cpu, unsigned long flags)
{
	attributes->size = sizeof(*attributes);
	return (int)syscall(SYS_perf_event_open, attributes, tid, cpu, -1,
			    flags | PERF_FLAG_FD_CLOEXEC);
}

uint64_t perf_event_limit(const char *name)
{
	return small_file_number(path_printf("/proc/sys/kernel/perf_event_%s", name).text, "");
}

/* The list reads like "0-3,8". */
struct error *list_online_cpus(cpu_vector *cpus)
{
	static const char path[] = "/sys/devices/system/cpu/online";

	char list[4096];
	if (!small_file_line(path, list, sizeof(list)))
		return error_from_errno(errno, "cannot read %s", path);
	char *at = list;
	do {
		long first = strtol(at, &at, 10);
		long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
		for (long cpu = first; cpu <= last; cpu++)
			TRY(VECTOR_PUSH(cpus, (int)cpu));
	} while (*at++ == ',');
	return NULL;
}

/* Debian's kernels add a level, 3, at which CAP_PERFMON is not enough. It is their default. */
static struct error *explain_refusal(void)
{
	return error_create(
		"cannot open a perf event: %s",
		(int64_t)perf_event_limit("paranoid") > 2
			? "set kernel.perf_event_paranoid to 2, or run as root or with "
			  "CAP_SYS_ADMIN"
			: "grant CAP_PERFMON, and in a container allow perf_event_open");
}

struct error *perf_ring_init(struct perf_ring *ring, struct perf_event_attr *attributes, int cpu,
			     size_t size)
{
	int descriptor AUTO_CLOSE = perf_event_open(attributes, 0, cpu, 0);
	if (descriptor < 0 && (errno == EACCES || errno == EPERM))
		return explain_refusal();
	if (descriptor < 0)
		return error_from_errno(errno, "cannot open a perf event");
	void *control =
		mmap(NULL, getpagesize() + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
	if (control == MAP_FAILED)
		return error_from_errno(errno, "cannot map a perf buffer (see ulimit -l)");
	*ring = (struct perf_ring){ take_descriptor(&descriptor), cpu, control };
	return NULL;
}

void perf_ring_deinit(struct perf_ring *ring)
{
	munmap(ring->control, ring->control->data_offset + ring->control->data_size);
	close(ring->descriptor);
}

static uint64_t unread_size(const struct perf_ring *ring)
{
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) -
	       ring->control->data_tail;
}

bool perf_ring_peek(const struct perf_ring *ring, struct buffer *records)
{
	const struct perf_event_mmap_page *control = ring->control;
	if (!unread_size(ring))
		return false;

	/* Records are aligned, so only the part after a header can wrap round. */
	const uint8_t *data = (const uint8_t *)control + control->data_offset;
	size_t start = control->data_tail % control->data_size;
	size_t size = ((const struct perf_event_header *)(data + start))->size;
	size_t first = MIN(size, control->data_size - start);
	buffer_put(records, data + start, first);
	buffer_put(records, data, size - first);
	return !records->failed;
}

void perf_ring_skip(struct perf_ring *ring, size_t size)
{
	__atomic_store_n(&ring->control->data_tail, ring->control->data_tail + size,
			 __ATOMIC_RELEASE);
}

bool perf_ring_is_full(const struct perf_ring *ring)
{
	return ring->control->data_size - unread_size(ring) < PATH_MAX + 256;
}
