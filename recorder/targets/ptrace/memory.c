#include "recorder/targets/ptrace/memory.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recorder/system/path_text.h"
#include "recorder/system/procfs.h"

int memory_open(uint32_t tid)
{
	return open(path_printf("/proc/%u/mem", tid).text, O_RDWR | O_CLOEXEC);
}

bool memory_read(int memory, uint64_t address, void *bytes, size_t size)
{
	return pread(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

bool memory_write(int memory, uint64_t address, const void *bytes, size_t size)
{
	return pwrite(memory, bytes, size, (off_t)address) == (ssize_t)size;
}

/* An address that is not mapped gives an error instead. */
bool memory_is_gone(int memory)
{
	char byte;
	return pread(memory, &byte, 1, 0) == 0;
}

bool memory_is_borrowed(uint32_t pid)
{
	uint64_t parent;
	return procfs_status_number(pid, "PPid", &parent) &&
	       syscall(SYS_kcmp, pid, (pid_t)parent, KCMP_VM, 0, 0) == 0;
}
