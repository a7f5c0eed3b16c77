/* Reads another process's memory, without stopping it. */
#pragma once

#include <stdint.h>
#include <sys/uio.h>

/* Returns how many bytes were read, which is fewer where a mapping ends, or -1 with errno set. */
static inline ssize_t remote_read(uint32_t tid, uint64_t address, void *bytes, size_t size)
{
	struct iovec local = { bytes, size };
	struct iovec remote = { (void *)(uintptr_t)address, size };
	return process_vm_readv((pid_t)tid, &local, 1, &remote, 1, 0);
}
