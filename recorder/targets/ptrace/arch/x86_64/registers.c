#include "recorder/targets/ptrace/registers.h"

#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <ucontext.h>

#include "common/macros.h"

enum { SYSTEM_CALL_SIZE = 2, USER_CODE_SEGMENT = 0x33 };

static_assert(sizeof(struct registers) == sizeof(struct user_regs_struct), "the kernel fills it");

bool registers_get(uint32_t tid, struct registers *registers)
{
	return ptrace(PTRACE_GETREGS, tid, 0, registers) == 0;
}

bool registers_set(uint32_t tid, const struct registers *registers)
{
	return ptrace(PTRACE_SETREGS, tid, 0, registers) == 0;
}

uint64_t registers_ip(const struct registers *registers)
{
	return registers->rip;
}

uint64_t registers_sp(const struct registers *registers)
{
	return registers->rsp;
}

uint64_t registers_thread_pointer(const struct registers *registers)
{
	return registers->fs_base;
}

int64_t registers_result(const struct registers *registers)
{
	return (int64_t)registers->rax;
}

void registers_jump(struct registers *registers, uint64_t ip)
{
	registers->rip = ip;
}

bool registers_are_in_call(const struct registers *registers)
{
	return (int64_t)registers->orig_rax >= 0;
}

static bool will_restart(const struct registers *registers)
{
	int64_t error = registers_are_in_call(registers) ? -registers_result(registers) : 0;
	return (error >= RESTART && error <= RESTART_WITHOUT_HANDLER) ||
	       error == RESTART_FROM_BLOCK;
}

bool registers_are_waiting(const struct registers *registers)
{
	return will_restart(registers) ||
	       (registers_are_in_call(registers) && registers_result(registers) == -EINTR);
}

bool registers_end_only_thread(const struct registers *registers)
{
	return registers->orig_rax == SYS_exit;
}

size_t registers_get_vectors(uint32_t tid, uint64_t *words, size_t capacity)
{
	struct iovec state = { words, capacity * sizeof(*words) };
	return ptrace(PTRACE_GETREGSET, tid, (long)NT_X86_XSTATE, &state) == 0
		       ? state.iov_len / sizeof(*words)
		       : 0;
}

bool registers_keep_vectors(uint32_t tid UNUSED, struct kept_vectors *kept UNUSED)
{
	return true;
}

void registers_restore_vectors(uint32_t tid UNUSED, const struct kept_vectors *kept UNUSED)
{
}

bool stack_has_signal_frame(const uint64_t *words, size_t count, size_t index)
{
	size_t segments = index + REG_CSGSFS - REG_RIP;
	return segments < count && (uint16_t)words[segments] == USER_CODE_SEGMENT;
}

static const uint8_t stub_entries[] = { [STUB_OPENS] = 0, [STUB_MAPS] = 7, [STUB_PLAIN] = 17 };

size_t stub_size(const struct kept_vectors *vectors UNUSED)
{
	return SMALLEST_STUB;
}

/* None of these instructions changes the flags or uses the stack. */
bool stub_make(uint8_t *stub, uint64_t address UNUSED, const struct registers *original,
	       const struct kept_vectors *vectors UNUSED, uint64_t signal_mask)
{
	// clang-format off
	static const uint8_t calls[] = {
		0x0f, 0x05,                         /* syscall */
		0x41, 0x89, 0xc0,                   /* mov %eax, %r8d */
		0xeb, 0x02,                         /* jmp over the next */
		0x0f, 0x05,                         /* syscall */
		0x44, 0x89, 0xc7,                   /* mov %r8d, %edi */
		0xb8, SYS_close, 0, 0, 0,           /* mov $close, %eax */
		0x0f, 0x05,                         /* syscall */
		0xb8, SYS_rt_sigprocmask, 0, 0, 0,  /* mov $rt_sigprocmask, %eax */
		0xbf, SIG_SETMASK, 0, 0, 0,         /* mov $SIG_SETMASK, %edi */
		0x48, 0x8d, 0x35, 117, 0, 0, 0,     /* lea mask(%rip), %rsi */
		0xba, 0, 0, 0, 0,                   /* mov $0, %edx */
		0x41, 0xba, 8, 0, 0, 0,             /* mov $8, %r10d */
		0x0f, 0x05,                         /* syscall */
	};
	// clang-format on
	static const uint8_t jump_to_next_word[] = { 0xff, 0x25, 0, 0, 0, 0 };

	/* The kernel would restart an interrupted call only on its way out of this very stop. */
	struct registers all = *original;
	if (will_restart(original)) {
		all.rax = registers_result(original) == -RESTART_FROM_BLOCK ? SYS_restart_syscall
									    : all.orig_rax;
		all.rip -= SYSTEM_CALL_SIZE;
	}
	const struct {
		uint8_t number;
		uint64_t value;
	} restored[] = { { 0, all.rax }, { 1, all.rcx },  { 2, all.rdx },
			 { 6, all.rsi }, { 7, all.rdi },  { 8, all.r8 },
			 { 9, all.r9 },	 { 10, all.r10 }, { 11, all.r11 } };

	memset(stub, 0, SMALLEST_STUB);
	uint8_t *at = mempcpy(stub, calls, sizeof(calls));
	for (size_t index = 0; index < sizeof(restored) / sizeof(*restored); index++) {
		*at++ = 0x48 | restored[index].number >> 3; /* movabs */
		*at++ = 0xb8 | (restored[index].number & 7);
		at = mempcpy(at, &restored[index].value, sizeof(uint64_t));
	}
	at = mempcpy(at, jump_to_next_word, sizeof(jump_to_next_word));
	at = mempcpy(at, &all.rip, sizeof(all.rip));
	memcpy(at, &signal_mask, sizeof(signal_mask));
	return true;
}

void registers_enter_stub(struct registers *registers, uint64_t stub, enum stub_entry entry,
			  long number, const uint64_t arguments[6])
{
	registers->rip = stub + stub_entries[entry];
	registers->orig_rax = -1;
	registers->rax = number;
	registers->rdi = arguments[0];
	registers->rsi = arguments[1];
	registers->rdx = arguments[2];
	registers->r10 = arguments[3];
	registers->r8 = arguments[4];
	registers->r9 = arguments[5];
}
