#include "recorder/uprobes/arch/aarch64/probing.h"

#include <limits.h>
#include <sys/auxv.h>

#include "common/old_headers.h"
#include "recorder/uprobes/attach.h"

#define GUARDED_CONTROL_STACK (1ULL << 32) /* HWCAP_GCS, from Linux 6.13 */

uint32_t word_at(struct binary *binary, uint64_t address)
{
	struct cursor bytes = elf_file_read(binary->elf, address, LENGTH);
	return cursor_unsigned(&bytes, LENGTH);
}

bool is_simulated(uint32_t word)
{
	bool is_by_register = (word & 0xff9ffc1f) == A64_BR; /* also blr and ret */
	return (word & 0x7c000000) == A64_B || (word & 0xff000010) == A64_B_IF ||
	       (word & 0x7c000000) == 0x34000000 /* cbz and tbz */ || is_by_register ||
	       a64_is_adr(word) || a64_is_adrp(word);
}

static bool is_landing_mark_or_nop(uint32_t word)
{
	return word == A64_NOP || (word & ~0xc0U) == 0xd503241f /* bti */ || a64_signs_return(word);
}

static bool reads_thread_pointer(uint32_t word)
{
	return (word & ~0x1fU) == 0xd53bd040;
}

/*
 * Linux 6.1 steps a copy of `bc.cond` and of one part of a `cpy` or `set`, and before 6.12 it read
 * a literal as if it lay in the kernel. No kernel takes `retaa`, `autiasp` or an exclusive access.
 */
bool may_be_probed(uint32_t word)
{
	bool is_barrier = (word & 0xfffff09f) == 0xd503309f;
	if ((word & 0x1c000000) == 0x14000000) /* branches, exceptions and system instructions */
		return is_simulated(word) || is_landing_mark_or_nop(word) ||
		       reads_thread_pointer(word) || is_barrier;
	bool is_exclusive = (word & 0x3f800000) == 0x08000000;
	bool is_copy_or_set = (word & 0x3b200c00) == 0x19000400;
	bool is_undefined = word >> 16 == 0;
	return !a64_is_literal_load(word) && !is_exclusive && !is_copy_or_set && !is_undefined;
}

bool only_computes(uint32_t word)
{
	bool has_constant = (word & 0x1c000000) == 0x10000000;
	bool has_registers = (word & 0x0e000000) == 0x0a000000;
	bool sets_flags = (word & 0x3f000000) == 0x31000000 || (word & 0x3f000000) == 0x2b000000 ||
			  (word & 0x7f800000) == 0x72000000 || (word & 0x7f000000) == 0x6a000000;
	return (has_constant || has_registers || reads_thread_pointer(word)) &&
	       (a64_rd(word) != SP_OR_ZERO || sets_flags);
}

int64_t words_popped(uint32_t word)
{
	struct a64_transfer transfer;
	int64_t bytes;
	if (a64_rn(word) != SP_OR_ZERO)
		return 0;
	if (a64_decode_transfer(word, &transfer))
		return transfer.step / 8;
	return a64_rd(word) == SP_OR_ZERO && a64_adds_constant(word, &bytes) ? bytes / 8 : 0;
}

uint64_t find_simulated_entry(struct binary *binary, uint64_t start, unsigned arguments)
{
	enum { FARTHEST = 16 * LENGTH };

	for (uint64_t address = start; address - start < FARTHEST; address += LENGTH) {
		uint32_t word = word_at(binary, address);
		unsigned written = a64_rd(word);
		if (is_simulated(word))
			return address;
		if (!is_landing_mark_or_nop(word) && (!only_computes(word) || written < arguments ||
						      written == X29 || written == X30))
			break;
	}
	return start;
}

/* The linker writes one note, whose properties follow a header of 16 bytes. */
static bool is_marked_for_bti(struct binary *binary)
{
	const GElf_Phdr *note = elf_file_segment(binary->elf, PT_GNU_PROPERTY);
	for (uint64_t at = 16; note && at + 12 <= MIN(note->p_filesz, SHRT_MAX); at += 8) {
		if (word_at(binary, note->p_vaddr + at) == GNU_PROPERTY_AARCH64_FEATURE_1_AND)
			return word_at(binary, note->p_vaddr + at + 8) &
			       GNU_PROPERTY_AARCH64_FEATURE_1_BTI;
	}
	return false;
}

bool may_carry_branch_type(struct binary *binary)
{
	return getauxval(AT_HWCAP2) & HWCAP2_BTI && !is_marked_for_bti(binary);
}

/* The kernel simulates `ret`, so a probe on that costs no more than a return probe. */
const char *find_bar_to_return_probes(void)
{
	return "Reel sets no return probes on arm64";
}

bool may_have_shadow_stacks(void)
{
	return getauxval(AT_HWCAP) & GUARDED_CONTROL_STACK;
}
