/* The disassembler, set up to decode one instruction at a time with its operands. */
#pragma once

/* Capstone 5 has an enum by the name of the kernel's struct. */
#define bpf_insn capstone_bpf_insn
#include <capstone.h>
#undef bpf_insn

#include "common/cursor.h"
#include "common/error.h"

struct decoder {
	csh disassembler;
	cs_insn *instruction; /* the one that was decoded last */
};

/* Start with a zeroed one. After a failure, deinit is still to be called. */
static inline MUST_CHECK struct error *decoder_init(struct decoder *decoder)
{
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->disassembler) != CS_ERR_OK ||
	    cs_option(decoder->disassembler, CS_OPT_DETAIL, CS_OPT_ON) != CS_ERR_OK ||
	    !(decoder->instruction = cs_malloc(decoder->disassembler)))
		return error_create("cannot start the disassembler");
	return NULL;
}

static inline void decoder_deinit(struct decoder *decoder)
{
	if (decoder->instruction)
		cs_free(decoder->instruction, 1);
	if (decoder->disassembler)
		cs_close(&decoder->disassembler);
}

/* Moves the bytes and their address on past the instruction. False if there is none. */
static inline bool decoder_next(struct decoder *decoder, struct cursor *bytes, uint64_t *address)
{
	size_t size = cursor_left(bytes);
	return size && cs_disasm_iter(decoder->disassembler, &bytes->at, &size, address,
				      decoder->instruction);
}
