#include "recorder/stacks/code_witness.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "common/macros.h"
#include "recorder/agent/machine.h"

/* A runtime patches the targets of calls and the like, so other code must differ in most bytes. */
struct code_witness code_witness_around(uint64_t address)
{
	uint64_t page = address - address % MACHINE_SMALLEST_PAGE;
	uint64_t start = MIN(MAX(address - WITNESS_SIZE / 2, page),
			     page + MACHINE_SMALLEST_PAGE - WITNESS_SIZE);
	return (struct code_witness){ { start }, { WITNESS_SIZE }, .tolerance = WITNESS_SIZE / 2 };
}

static size_t size_of(const struct code_witness *witness)
{
	return witness->sizes[0] + witness->sizes[1];
}

static void compare(struct code_witness *witness, const uint8_t *bytes)
{
	size_t changed = 0;
	for (size_t index = 0; witness->is_read && index < size_of(witness); index++)
		changed += bytes[index] != witness->bytes[index];
	witness->verdict = changed > witness->tolerance ? CODE_REPLACED : CODE_SAME;
	witness->is_read = true;
	memcpy(witness->bytes, bytes, size_of(witness));
}

bool code_witnesses_check(uint32_t tid, struct code_witness *const *witnesses, size_t count)
{
	struct iovec remote[2 * WITNESSES_AT_ONCE];
	for (size_t index = 0; index < 2 * count; index++) {
		struct code_witness *witness = witnesses[index / 2];
		witness->verdict = CODE_UNSEEN;
		remote[index] = (struct iovec){ (void *)(uintptr_t)witness->addresses[index % 2],
						witness->sizes[index % 2] };
	}
	uint8_t bytes[WITNESS_SIZE * WITNESSES_AT_ONCE];
	struct iovec local = { bytes, sizeof(bytes) };
	/* A read ends at the first address that is not mapped. */
	for (size_t done = 0; done < count; done++) {
		ssize_t size = process_vm_readv((pid_t)tid, &local, 1, remote + 2 * done,
						2 * (count - done), 0);
		if (size < 0 && errno != EFAULT)
			return errno == ESRCH;
		for (size_t at = 0;
		     done < count && (ssize_t)(at + size_of(witnesses[done])) <= size;
		     at += size_of(witnesses[done++]))
			compare(witnesses[done], bytes + at);
		if (done < count && witnesses[done]->is_read)
			witnesses[done]->verdict = CODE_REPLACED;
	}
	return true;
}
