#include "recorder/targets/ptrace/registers.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "recorder/agent/patches/instruction.h"

/* It is set between an indirect jump and its landing mark, and any other instruction then faults.
 */
enum { BRANCH_TYPE = 3 << 10 };

enum { STREAMING_VECTORS = 0x40b }; /* NT_ARM_SSVE, which older headers lack */

static size_t get_set(uint32_t tid, long which, void *bytes, size_t size)
{
	struct iovec set = { bytes, size };
	return ptrace(PTRACE_GETREGSET, tid, which, &set) == 0 ? set.iov_len : 0;
}

static bool has_call_at(uint32_t tid, uint64_t address)
{
	uint64_t pair = ptrace(PTRACE_PEEKTEXT, tid, address & -sizeof(pair), 0);
	return (uint32_t)(pair >> address % sizeof(pair) * 8) == A64_SVC;
}

bool registers_get(uint32_t tid, struct registers *registers)
{
	*registers = (struct registers){ 0 };
	if (!get_set(tid, NT_PRSTATUS, registers, offsetof(struct registers, thread_pointer)) ||
	    !get_set(tid, NT_ARM_TLS, &registers->thread_pointer, sizeof(uint64_t)) ||
	    !get_set(tid, NT_ARM_SYSTEM_CALL, &registers->call, sizeof(registers->call)))
		return false;
	registers->is_at_call = has_call_at(tid, registers->pc);
	registers->is_after_call = registers_result(registers) == -EINTR &&
				   has_call_at(tid, registers->pc - INSTRUCTION_ALIGNMENT);
	return true;
}

bool registers_set(uint32_t tid, const struct registers *registers)
{
	struct iovec set = { (void *)registers, offsetof(struct registers, thread_pointer) };
	return ptrace(PTRACE_SETREGSET, tid, (long)NT_PRSTATUS, &set) == 0;
}

uint64_t registers_ip(const struct registers *registers)
{
	return registers->pc;
}

uint64_t registers_sp(const struct registers *registers)
{
	return registers->sp;
}

uint64_t registers_thread_pointer(const struct registers *registers)
{
	return registers->thread_pointer;
}

int64_t registers_result(const struct registers *registers)
{
	return (int64_t)registers->x[0];
}

void registers_jump(struct registers *registers, uint64_t ip)
{
	registers->pc = ip;
	registers->pstate &= ~(uint64_t)BRANCH_TYPE;
	registers->is_at_call = registers->is_after_call = false;
}

/* The kernel has put a thread whose call is to be restarted back at its svc before it stops. */
bool registers_are_in_call(const struct registers *registers)
{
	return registers->is_at_call || registers->is_after_call;
}

bool registers_end_only_thread(const struct registers *registers)
{
	return registers->call == SYS_exit;
}

/* Returns 0 unless the thread has more in these registers than NEON's part. */
static size_t get_scalable(uint32_t tid, long which, void *bytes, size_t size)
{
	enum { HAS_SCALABLE_FORM = 1 };

	struct scalable_header header;
	return get_set(tid, which, &header, sizeof(header)) && header.flags & HAS_SCALABLE_FORM
		       ? get_set(tid, which, bytes, size)
		       : 0;
}

size_t registers_get_vectors(uint32_t tid, uint64_t *words, size_t capacity)
{
	size_t size = capacity * sizeof(*words);
	return (get_scalable(tid, STREAMING_VECTORS, words, size)
			?: get_scalable(tid, NT_ARM_SVE, words, size)
			?: get_set(tid, NT_PRFPREG, words, size)) /
	       sizeof(*words);
}

/* A system call zeroes all of SVE's registers but NEON's part, and ends SME's streaming mode. */
bool registers_keep_vectors(uint32_t tid, struct kept_vectors *kept)
{
	if (get_scalable(tid, STREAMING_VECTORS, kept, offsetof(struct kept_vectors, size)))
		return false;
	kept->size = get_scalable(tid, NT_ARM_SVE, kept, offsetof(struct kept_vectors, size));
	return true;
}

void registers_restore_vectors(uint32_t tid, const struct kept_vectors *kept)
{
	if (kept->size)
		ptrace(PTRACE_SETREGSET, tid, (long)NT_ARM_SVE,
		       &(struct iovec){ (void *)kept, kept->size });
}

/* After pc and pstate, and a word of padding, the first record is that of the vector registers. */
bool stack_has_signal_frame(const uint64_t *words, size_t count, size_t index)
{
	return index + 3 < count && (uint32_t)words[index + 3] == FPSIMD_MAGIC;
}
