#include "recorder/targets/ptrace/registers.h"

#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "common/macros.h"
#include "recorder/agent/patches/relocator.h"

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
static size_t get_scalable(uint32_t tid, long which, uint64_t *words, size_t size)
{
	enum { HAS_SCALABLE_FORM = 1 };
	struct {
		uint32_t size, largest_size;
		uint16_t length, largest_length, flags, reserved;
	} header;

	return get_set(tid, which, &header, sizeof(header)) && header.flags & HAS_SCALABLE_FORM
		       ? get_set(tid, which, words, size)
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
	if (get_scalable(tid, STREAMING_VECTORS, kept->words, sizeof(kept->words)))
		return false;
	kept->size = get_scalable(tid, NT_ARM_SVE, kept->words, sizeof(kept->words));
	return true;
}

void registers_restore_vectors(uint32_t tid, const struct kept_vectors *kept)
{
	if (kept->size)
		ptrace(PTRACE_SETREGSET, tid, (long)NT_ARM_SVE,
		       &(struct iovec){ (void *)kept->words, kept->size });
}

/* After pc and pstate, and a word of padding, the first record is that of the vector registers. */
bool stack_has_signal_frame(const uint64_t *words, size_t count, size_t index)
{
	return index + 3 < count && (uint32_t)words[index + 3] == FPSIMD_MAGIC;
}

static const uint8_t stub_entries[] = { [STUB_OPENS] = 0, [STUB_MAPS] = 12, [STUB_PLAIN] = 24 };

/* None of these instructions changes the flags or uses the stack. */
bool stub_make(uint8_t stub[SYSTEM_CALL_STUB_SIZE], uint64_t address,
	       const struct registers *original, uint64_t signal_mask)
{
	struct {
		uint32_t code[18];
		uint8_t jump[2 * JUMP_SIZE];
		uint64_t signal_mask;
		uint64_t arguments[6];
		uint64_t number;
	} made = { // clang-format off
		{ A64_SVC,
		  0x2a0003e4,                               /* mov w4, w0 */
		  A64_B | 2,                                /* over the next */
		  A64_SVC,
		  0x2a0403e0,                               /* mov w0, w4 */
		  A64_MOVZ | SYS_close << 5 | 8,
		  A64_SVC,
		  A64_MOVZ | SYS_rt_sigprocmask << 5 | 8,
		  A64_MOVZ | SIG_SETMASK << 5 | 0,
		  A64_ADR | a64_adr_operand(44) | 1,        /* of signal_mask */
		  A64_MOVZ | 0 << 5 | 2,
		  A64_MOVZ | sizeof(signal_mask) << 5 | 3,
		  A64_SVC,
		  A64_ADR | a64_adr_operand(36) | 8,        /* of arguments */
		  0xa9400500,                               /* ldp x0, x1, [x8] */
		  0xa9410d02,                               /* ldp x2, x3, [x8, 16] */
		  0xa9421504,                               /* ldp x4, x5, [x8, 32] */
		  0xf9401908 },                             /* ldr x8, [x8, 48] */
		   // clang-format on
		   .signal_mask = signal_mask,
		   .number = original->x[8]
	};
	memcpy(made.arguments, original->x, sizeof(made.arguments));
	bool reaches = relocator_make_jump(address + sizeof(made.code), original->pc, made.jump);
	static_assert(sizeof(made) <= SYSTEM_CALL_STUB_SIZE, "the stub fits");
	memset(stub, 0, SYSTEM_CALL_STUB_SIZE);
	memcpy(stub, &made, sizeof(made));
	return reaches;
}

void registers_enter_stub(struct registers *registers, uint64_t stub, enum stub_entry entry,
			  long number, const uint64_t arguments[6])
{
	registers_jump(registers, stub + stub_entries[entry]);
	registers->x[8] = number;
	memcpy(registers->x, arguments, 6 * sizeof(*arguments));
}
