#include "recorder/agent/hooks/exec_memory.h"

#include "recorder/agent/hooks/host.h"

static _Thread_local struct exec_memory left_by_child;

void exec_memory_reclaim(void)
{
	if (left_by_child.bytes && !session.confined && left_by_child.pid != SYSTEM_CALL(getpid))
		exec_memory_unmap(&left_by_child);
}

struct exec_memory exec_memory_map(size_t size)
{
	if (session.confined)
		return (struct exec_memory){ 0 };
	exec_memory_reclaim();
	struct exec_memory memory = { map_private_memory(size), size, SYSTEM_CALL(getpid) };
	/* A child of vfork has the thread-local storage of the thread that waits for it. */
	if (memory.pid != session.pid)
		left_by_child = memory;
	return memory;
}

void exec_memory_unmap(const struct exec_memory *memory)
{
	char *bytes = memory->bytes;
	if (bytes == left_by_child.bytes)
		left_by_child.bytes = NULL;
	if (bytes)
		unmap_private_memory(bytes, memory->size);
}
