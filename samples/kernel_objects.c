/*
 * Makes the kernel allocate and free on its behalf. It leaves 400 eventfds open and 300 pages
 * mapped, and gives back all else. It then prints the pages' physical addresses and a line "done",
 * and waits for its input to end.
 */
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "sample.h"

enum { OPENED = 1000, CLOSED = 600, TOUCHED = 500, UNMAPPED = 200 };

static void leave_eventfds(void)
{
	int descriptors[OPENED];
	for (int index = 0; index < OPENED; index++)
		REQUIRE((descriptors[index] = eventfd(0, 0)) >= 0);
	for (int index = 0; index < CLOSED; index++)
		close(descriptors[index]);
}

/* The kernel moves pages when it compacts memory, but none that a pipe refers to. */
static void pin(char *page, size_t index)
{
	enum { PIPE_PAGES = 256 };
	static int ends[2];
	if (index % PIPE_PAGES == 0)
		REQUIRE(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, PIPE_PAGES * PAGE) > 0);
	REQUIRE(vmsplice(ends[1], &(struct iovec){ page, 1 }, 1, 0) == 1);
}

static char *leave_pages(void)
{
	char *pages = mmap(NULL, (size_t)TOUCHED * PAGE, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(pages != MAP_FAILED);
	for (size_t index = 0; index < TOUCHED; index++) {
		pages[index * PAGE] = 1;
		if (index >= UNMAPPED)
			pin(&pages[index * PAGE], index - UNMAPPED);
	}
	munmap(pages, (size_t)UNMAPPED * PAGE);
	return pages;
}

/* Only root is told them. */
static void print_physical_addresses(const char *pages)
{
	int map = open("/proc/self/pagemap", O_RDONLY);
	for (size_t index = UNMAPPED; index < TOUCHED; index++) {
		uint64_t entry;
		REQUIRE(pread(map, &entry, 8, (off_t)((uintptr_t)pages / PAGE + index) * 8) == 8);
		printf("%#llx\n", (entry & ((1ULL << 55) - 1)) * PAGE);
	}
	close(map);
}

/* A socket's inode is freed in an interrupt, and options that are replaced go to kfree_rcu. */
static void free_through_rcu(void)
{
	const char options[] = { IPOPT_NOP, IPOPT_NOP, IPOPT_NOP, IPOPT_NOP };
	for (int round = 0; round < 100; round++) {
		int end = socket(AF_INET, SOCK_DGRAM, 0);
		REQUIRE(setsockopt(end, IPPROTO_IP, IP_OPTIONS, options, sizeof(options)) == 0);
		REQUIRE(setsockopt(end, IPPROTO_IP, IP_OPTIONS, NULL, 0) == 0);
		close(end);
	}
}

/* The tree of mappings returns nodes in bulk. */
static void free_in_bulk(void)
{
	enum { PIECES = 400 };
	char *area =
		mmap(NULL, (size_t)PIECES * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	REQUIRE(area != MAP_FAILED);
	for (size_t index = 0; index < PIECES; index += 2)
		REQUIRE(mprotect(area + index * PAGE, PAGE, PROT_READ) == 0);
	munmap(area, (size_t)PIECES * PAGE);
}

/* The kernel takes a buffer of the same size, which is too large for any cache. */
static void borrow_large_buffers(void)
{
	static char names[12345];
	for (int round = 0; round < 50; round++)
		listxattr("/", names, sizeof(names));
}

int main(void)
{
	REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 1024, 1024 }) == 0);
	print_physical_addresses(leave_pages());
	leave_eventfds();
	borrow_large_buffers();
	free_in_bulk();
	free_through_rcu();
	puts("done");
	fflush(stdout);
	while (getchar() != EOF) {
	}
	return 0;
}
