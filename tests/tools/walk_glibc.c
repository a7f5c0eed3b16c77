/*
 * walk_glibc PID [--totals]: stops a process, walks glibc's heap in it, and prints the result as
 * JSON. With --totals it leaves out the blocks. The process is afterwards as it was before.
 */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "recorder/sources/scan/glibc/heap.h"
#include "recorder/system/path_text.h"
#include "recorder/targets/ptrace/registers.h"

typedef VECTOR(uint64_t) address_list;

/* The threads go on when this program ends. None may start or end meanwhile. */
static struct error *stop_threads(uint32_t pid, address_list *thread_pointers)
{
	DIR *tasks AUTO(closedir) = opendir(path_printf("/proc/%u/task", pid).text);
	if (!tasks)
		return error_from_errno(errno, "cannot list the threads");
	for (struct dirent *entry; (entry = readdir(tasks));) {
		pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
		struct registers registers;
		if (!tid)
			continue;
		if (ptrace(PTRACE_SEIZE, tid, 0, 0) || ptrace(PTRACE_INTERRUPT, tid, 0, 0) ||
		    waitpid(tid, NULL, __WALL) < 0 || !registers_get(tid, &registers))
			return error_from_errno(errno, "cannot stop a thread");
		TRY(VECTOR_PUSH(thread_pointers, registers_thread_pointer(&registers)));
	}
	return NULL;
}

static struct error *add_data(const memory_map *map, const char *name, span_list *data)
{
	VECTOR_FOR_EACH(area, map) {
		if (area->is_writable && strstr(area->name, name))
			TRY(VECTOR_PUSH(data, (struct span){ area->start, area->end }));
	}
	return NULL;
}

static struct error *find_data(const memory_map *map, span_list *data)
{
	TRY(add_data(map, "/libc.so", data));
	TRY(add_data(map, "/libc-2.", data));
	/* A static program has no other file. */
	return data->count ? NULL : add_data(map, "/", data);
}

static void print_spans(const char *name, const span_list *spans)
{
	printf("\"%s\": [", name);
	VECTOR_FOR_EACH(span, spans)
		printf("%s[%" PRIu64 ", %" PRIu64 "]", span == spans->items ? "" : ", ",
		       span->start, span->end);
	printf("], ");
}

static long peak_kib(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_maxrss;
}

static void walk(const struct snapshot *snapshot, const struct glibc_clues *clues, bool lists)
{
	struct glibc_heap heap CLEANUP(glibc_heap_deinit) = { 0 };
	long kib = peak_kib();
	clock_t start = clock();
	struct error *error AUTO_ERROR = glibc_heap_walk(snapshot, clues, &heap);
	printf("{\"cpu_seconds\": %.3f, \"added_kib\": %ld, ",
	       (double)(clock() - start) / CLOCKS_PER_SEC, peak_kib() - kib);
	if (error)
		printf("\"error\": \"%s\", \"errno\": %d, ", error_message(error),
		       error_number(error));
	if (lists)
		print_spans("blocks", &heap.blocks);
	print_spans("memory", &heap.memory);
	printf("\"block_count\": %zu, \"free_chunks\": %" PRIu64 ", \"free_bytes\": %" PRIu64
	       ", \"resident_free_bytes\": %" PRIu64 "}\n",
	       heap.blocks.count, heap.free_chunks, heap.free_bytes, heap.resident_free_bytes);
}

static struct error *run(uint32_t pid, bool lists)
{
	address_list thread_pointers CLEANUP(vector_deinit) = { 0 };
	struct snapshot snapshot CLEANUP(snapshot_deinit) = { 0 };
	span_list data CLEANUP(vector_deinit) = { 0 };
	TRY(stop_threads(pid, &thread_pointers));
	TRY(snapshot_take(&snapshot, pid, UINT64_MAX));
	TRY(find_data(&snapshot.map, &data));
	walk(&snapshot,
	     &(struct glibc_clues){ &data, thread_pointers.items, thread_pointers.count }, lists);
	return NULL;
}

int main(int count, char **words)
{
	if (count < 2) {
		fputs("usage: walk_glibc PID [--totals]\n", stderr);
		return 2;
	}
	struct error *error AUTO_ERROR = run(strtoul(words[1], NULL, 10), count == 2);
	if (error)
		fprintf(stderr, "walk_glibc: %s\n", error_message(error));
	return error != NULL;
}
