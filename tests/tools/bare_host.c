/*
 * A host for the agent's engine that has no C library, no loader and no thread-local storage. It
 * starts the engine twice, and reports made-up blocks while it runs and while it is stopped.
 */
#include "recorder/agent/engine/connection.h"
#include "recorder/agent/engine/events.h"
#include "recorder/agent/hooks/environment.h"
#include "samples/sample.h"
#include "tests/fixtures/assembly.h"

extern const Elf64_Ehdr __ehdr_start;
extern const char __etext[];

static struct thread thread;
static int size_of_pages;

int getpagesize(void)
{
	return size_of_pages;
}

/* The kernel's auxiliary vector follows the environment. */
static void find_page_size(char *const *variables)
{
	while (*variables++)
		continue;
	for (const Elf64_auxv_t *entry = (const void *)variables; entry->a_type; entry++) {
		if (entry->a_type == AT_PAGESZ)
			size_of_pages = (int)entry->a_un.a_val;
	}
}

static int read_clock(clockid_t clock, struct timespec *time)
{
	return (int)SYSTEM_CALL(clock_gettime, clock, time);
}

static bool watch_exit(UNUSED struct thread *exiting)
{
	return true;
}

static bool find_module(uint64_t address, struct code_module *module)
{
	const Elf64_Ehdr *header = &__ehdr_start;
	*module = (struct code_module){ .key = 1,
					.start = (uintptr_t)header,
					.end = (uintptr_t)__etext,
					.entry = header->e_entry,
					.segments =
						(const void *)((uintptr_t)header + header->e_phoff),
					.segment_count = header->e_phnum };
	return module->start <= address && address < module->end;
}

FRAME static void report_block(size_t size)
{
	record_new(&thread, OWN_FRAME, RECORD_MALLOC, size << 12, size);
}

FRAME static void in_session(size_t size)
{
	for (int round = 0; round < 100; round++)
		report_block(size);
}

FRAME __attribute__((used)) static void run(uintptr_t *stack)
{
	struct host host = { .courier = &socket_courier,
			     .clock_gettime = read_clock,
			     .watch_exit = watch_exit,
			     .find_module = find_module,
			     .arguments = (char *const *)stack + 1,
			     .main_stack_top = (uintptr_t)stack };
	char *const *variables = host.arguments + stack[0] + 1;
	find_page_size(variables);
	struct preload_settings settings;
	bool works = environment_read_settings(variables, &settings);
	for (size_t size = 10; works && size <= 20; size += 10) {
		works = session_start(&thread, &settings, &host);
		in_session(size);
		session_stop();
		report_block(size + 1);
	}
	SYSTEM_CALL(exit, !works);
}

ASSEMBLY_FUNCTION(_start, PROGRAM_START);
