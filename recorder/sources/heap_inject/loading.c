/* Gives a stopped process the agent and its memory, and takes the memory back. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "recorder/sources/heap_inject/operation.h"
#include "recorder/system/path_text.h"
#include "recorder/targets/ptrace/memory.h"

#define PRIVATE_PAGES (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* What the target's calls read or write lies after the registry, on its page. */
static uint64_t scratch(const struct operation *operation)
{
	return operation->agent.registry + sizeof(struct registry);
}

static uint64_t place_of_more_threads(const struct operation *operation)
{
	return operation->agent.registry + PLACE_OF_MORE_THREADS;
}

static uint64_t read_more_threads(const struct operation *operation)
{
	uint64_t table = 0;
	memory_read(operation->memory, place_of_more_threads(operation), &table, sizeof(table));
	return table;
}

/* MCL_FUTURE would keep all of a new mapping resident. */
static void unlock(struct operation *operation, uint64_t start, uint64_t size)
{
	if (operation->policy.has_locked_memory)
		REMOTE_CALL(&operation->borrowing, munlock, start, size);
}

struct new_file {
	int64_t theirs;
	int ours;
};

/* The target's descriptor stays open until map_and_close, which must follow even after an error. */
static struct error *create_file(struct operation *operation, const char *name,
				 struct new_file *file)
{
	*file = (struct new_file){ -EFAULT, -1 };
	uint32_t tid = operation->borrowing.thread ? operation->borrowing.thread->tid : 0;
	if (memory_write(operation->memory, scratch(operation), name, strlen(name) + 1))
		file->theirs = borrowing_call(
			&operation->borrowing, STUB_OPENS, SYS_memfd_create,
			(const uint64_t[6]){ scratch(operation), MFD_CLOEXEC | MFD_ALLOW_SEALING });
	if (file->theirs < 0)
		return operation_explain(file->theirs, "make a memory file");
	file->ours = open(path_printf("/proc/%u/fd/%d", tid, (int)file->theirs).text,
			  O_RDWR | O_CLOEXEC);
	return file->ours < 0
		       ? error_create("its memory file cannot be opened: %s", strerror(errno))
		       : NULL;
}

/* It consumes `error`, and maps nothing if there is one. */
static struct error *map_and_close(struct operation *operation, const struct new_file *file,
				   struct error *error, struct address_range *range, int protection,
				   int flags)
{
	struct borrowing *borrowing = &operation->borrowing;
	int64_t result =
		error ? 0
		      : borrowing_call(borrowing, STUB_MAPS, SYS_mmap,
				       (const uint64_t[6]){ range->start, range->size, protection,
							    flags, file->theirs });
	if (file->theirs >= 0)
		REMOTE_CALL(borrowing, close, file->theirs);
	range->start = MAX(result, 0);
	return result < 0 ? operation_explain(result, "map the agent") : error;
}

static struct error *map_code(struct operation *operation)
{
	struct new_file file;
	struct error *error = create_file(operation, AGENT_FILE, &file);
	int ours AUTO_CLOSE = file.ours;
	if (!error && (!agent_file_write(ours) ||
		       fcntl(ours, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) != 0))
		error = error_create("the agent cannot be written for it: %s", strerror(errno));
	struct address_range code = { operation->agent.base, operation->agent.code_size };
	return map_and_close(operation, &file, error, &code, PROT_READ | PROT_EXEC,
			     MAP_PRIVATE | MAP_FIXED);
}

static struct error *map_agent(struct operation *operation)
{
	struct borrowing *borrowing = &operation->borrowing;
	/* Its variables are aligned for the largest pages. */
	uint64_t size = agent_place_at(0).size + MACHINE_LARGEST_PAGE - page_size();
	int64_t base =
		REMOTE_CALL(borrowing, mmap, 0, size, PROT_READ | PROT_WRITE, PRIVATE_PAGES, -1);
	if (base < 0)
		return operation_explain(base, "map the agent");
	operation->agent = agent_place_at(roundup(base, MACHINE_LARGEST_PAGE));
	unlock(operation, base, size);
	if (operation->policy.has_locked_memory)
		REMOTE_CALL(borrowing, madvise, base, size, MADV_DONTNEED);
	REMOTE_CALL(borrowing, madvise, base, size, MADV_NOHUGEPAGE);
	struct error *error = map_code(operation);
	if (error) {
		REMOTE_CALL(borrowing, munmap, base, size);
		operation->agent.base = 0;
		return error;
	}
	operation->registry.build = agent_file_build();
	return operation_save_registry(operation);
}

static struct error *map_lobby(struct operation *operation, struct family *family)
{
	struct new_file file;
	struct error *error = create_file(operation, LOBBY_FILE, &file);
	error = error ?: family_take_file(family, file.ours);
	struct address_range lobby = { 0, sizeof(struct lobby) };
	TRY(map_and_close(operation, &file, error, &lobby, PROT_READ | PROT_WRITE, MAP_SHARED));
	unlock(operation, lobby.start, lobby.size);
	operation->registry.lobby = lobby.start;
	return operation_save_registry(operation);
}

/* The agent reads no files, so it gets the tables that only those lead to from the recorder. */
static struct error *map_unwind_tables(struct operation *operation)
{
	size_t size = 0;
	VECTOR_FOR_EACH(module, &operation->inventory.modules) {
		struct unwind_tables tables = binary_file_tables(module->binary);
		size += module_tables_size(&tables);
	}
	if (!size)
		return NULL;
	size += sizeof(struct module_tables);
	char *bytes AUTO_FREE = calloc(1, size);
	TRY_MEMORY(bytes);
	int64_t start = REMOTE_CALL(&operation->borrowing, mmap, 0, size, PROT_READ | PROT_WRITE,
				    PRIVATE_PAGES, -1);
	if (start < 0)
		return operation_explain(start, "map an index of its unwind data");
	operation->registry.unwind_tables = (struct address_range){ start, size };

	size_t offset = 0;
	VECTOR_FOR_EACH(module, &operation->inventory.modules) {
		struct unwind_tables tables = binary_file_tables(module->binary);
		struct module_tables *laid = (void *)(bytes + offset);
		if (module_tables_size(&tables))
			module_tables_lay_out(laid, start + offset, &tables, module->bias,
					      module->plan->checksum);
		offset += laid->size;
	}
	if (!memory_write(operation->memory, start, bytes, size))
		return error_create("its memory cannot be written");
	return operation_save_registry(operation);
}

static struct error *check_clock(struct operation *operation)
{
	int mode = PR_TSC_ENABLE;
	if (REMOTE_CALL(&operation->borrowing, prctl, PR_GET_TSC, scratch(operation)) == 0)
		memory_read(operation->memory, scratch(operation), &mode, sizeof(mode));
	return mode == PR_TSC_ENABLE ? NULL : error_create("it has switched its clock off");
}

static struct error *give_orders(struct operation *operation, const struct family *family,
				 struct orders orders)
{
	VECTOR_FOR_EACH(module, &operation->inventory.modules) {
		const struct patch_plan *plan = module->plan;
		if (plan->clock_gettime)
			orders.clock_gettime = (void *)(module->bias + plan->clock_gettime);
		if (plan->single_threaded && !orders.single_threaded)
			orders.single_threaded =
				(const char *)(module->bias + plan->single_threaded);
		else if (plan->single_threaded) /* a namespace of dlmopen's has a libc of its own */
			orders.single_threaded = (const char *)(operation->agent.base + EI_PAD);
	}
	TRY(map_unwind_tables(operation));
	orders.page_size = page_size();
	orders.seating = family->seating;
	orders.more_threads = (void **)place_of_more_threads(operation);
	orders.main_stack_top = operation->main_stack_top;

	const struct agent_layout *layout = &operation->agent.layout;
	int memory = operation->memory;
	TRY(agent_file_initialize(&operation->agent, memory));
	TRY(inventory_publish(&operation->inventory, memory, layout,
			      operation->registry.unwind_tables.start));
	/* Without sampling every free matters, and a count of 255 never changes. */
	uint8_t filter[FILTER_SIZE];
	memset(filter, UINT8_MAX, sizeof(filter));
	bool is_written =
		(orders.settings.sample_interval ||
		 memory_write(memory, (uintptr_t)layout->filter, filter, sizeof(filter))) &&
		memory_write(memory, (uintptr_t)layout->orders, &orders, sizeof(orders)) &&
		memory_write(memory, (uintptr_t)&layout->orders->lobby, &operation->registry.lobby,
			     sizeof(operation->registry.lobby));
	return is_written ? NULL : error_create("its memory cannot be written");
}

struct error *operation_load(struct operation *operation, struct family *family,
			     const struct orders *orders)
{
	VECTOR_FOR_EACH(thread, &operation->freeze.threads)
		TRY(policy_check_filters(&operation->policy, thread->tid));
	TRY(operation_borrow(operation));
	TRY(policy_check_new_code(&operation->borrowing));
	TRY(operation->agent.base ? operation_empty_agent(operation) : map_agent(operation));
	TRY(check_clock(operation));
	TRY(map_lobby(operation, family));
	family->agent = operation->agent.base;
	return give_orders(operation, family, *orders);
}

static bool has_thread_pointer(const struct freeze *freeze, uint64_t pointer)
{
	VECTOR_FOR_EACH(thread, &freeze->threads) {
		if (registers_thread_pointer(&thread->registers) == pointer)
			return true;
	}
	return false;
}

bool operation_agent_is_idle(const struct operation *operation)
{
	const struct agent_place *agent = &operation->agent;
	VECTOR_FOR_EACH(thread, &operation->freeze.threads) {
		if (registers_ip(&thread->registers) - agent->base < agent->code_size)
			return false;
	}
	uint64_t used[MAX_KNOWN_THREADS / 64];
	if (!memory_read(operation->memory, (uintptr_t)agent->layout.accounts->threads_used, used,
			 sizeof(used)))
		return false;
	uint64_t more = read_more_threads(operation);
	size_t size = agent->layout.thread_size;
	for (size_t word = 0; word < ARRAY_LENGTH(used); word++) {
		for (uint64_t bits = used[word]; bits; bits &= bits - 1) {
			size_t index = word * 64 + __builtin_ctzll(bits);
			uint64_t entry = index < FIRST_THREADS
						 ? (uintptr_t)agent->layout.threads + index * size
						 : more + (index - FIRST_THREADS) * size;
			struct thread_mark mark;
			if (!memory_read(operation->memory, entry, &mark, sizeof(mark)) ||
			    (mark.depth && (!mark.pointer ||
					    has_thread_pointer(&operation->freeze, mark.pointer))))
				return false;
		}
	}
	return true;
}

static int compare_ranges(const void *left, const void *right)
{
	return COMPARE(((const struct address_range *)left)->start,
		       ((const struct address_range *)right)->start);
}

/* Neighbours go in one call, since each takes two stops of the thread. */
static void unmap_all(struct operation *operation, struct address_range *ranges, size_t count)
{
	qsort(ranges, count, sizeof(*ranges), compare_ranges);
	for (size_t index = 0; index < count;) {
		uint64_t start = ranges[index].start;
		uint64_t end = start;
		for (; index < count && ranges[index].start == end; index++)
			end += roundup(ranges[index].size, page_size());
		if (start)
			REMOTE_CALL(&operation->borrowing, munmap, start, end - start);
	}
}

struct error *operation_empty_agent(struct operation *operation)
{
	const struct agent_place *agent = &operation->agent;
	struct registry *registry = &operation->registry;
	int memory = operation->memory;
	TRY(operation_borrow(operation));
	struct address_range *ranges AUTO_FREE = NULL;
	TRY_ALLOCATE(ranges, MAX_NOTED_MAPPINGS + 2);
	const struct accounts *accounts = agent->layout.accounts;
	uint64_t count = 0;
	memory_read(memory, (uintptr_t)&accounts->mapping_count, &count, sizeof(count));
	count = MIN(count, MAX_NOTED_MAPPINGS);
	memory_read(memory, (uintptr_t)accounts->mappings, ranges, count * sizeof(*ranges));
	ranges[count++] = (struct address_range){ registry->lobby,
						  registry->lobby ? sizeof(struct lobby) : 0 };
	ranges[count++] = registry->unwind_tables;

	/* Each mapping is forgotten before it goes, since the program may get its addresses. */
	unlock(operation, agent->variables.start, agent->variables.size);
	int64_t result = REMOTE_CALL(&operation->borrowing, madvise, agent->variables.start,
				     agent->variables.size, MADV_DONTNEED);
	if (result < 0)
		return operation_explain(result, "release the agent's memory");
	uint64_t more = read_more_threads(operation);
	if (more) {
		unlock(operation, more, MORE_THREADS * agent->layout.thread_size);
		REMOTE_CALL(&operation->borrowing, madvise, more,
			    MORE_THREADS * agent->layout.thread_size, MADV_DONTNEED);
	}
	registry->lobby = 0;
	registry->unwind_tables = (struct address_range){ 0 };
	TRY(operation_save_registry(operation));
	unmap_all(operation, ranges, count);
	return NULL;
}
