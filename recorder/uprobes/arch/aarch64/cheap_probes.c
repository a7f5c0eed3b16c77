#include "recorder/uprobes/cheap_probes.h"

#include "recorder/uprobes/arch/aarch64/probing.h"

/* Whether control may come to an instruction in (after, last] other than from the one before. */
static bool may_jump_into(const struct function_code *code, uint64_t after, uint64_t last)
{
	VECTOR_FOR_EACH(jump, &code->jumps) {
		if (after < jump->target && jump->target <= last)
			return true;
	}
	return !code->understood;
}

struct error *find_late_entry(struct binary *binary, const struct function_code *code,
			      unsigned arguments, uint64_t *entry)
{
	*entry = find_simulated_entry(binary, code->start, arguments);
	if (*entry == code->start || code->has_computed_jump ||
	    may_jump_into(code, code->start, *entry))
		*entry = code->entry;
	return NULL;
}

/* False unless the return address and the frame pointer can be found before the instruction. */
static bool describe_way(uint32_t word, struct early_exit_probe *probe)
{
	union early_exit *way = &probe->way;
	int64_t popped = words_popped(word);
	way->frame_words = popped;
	if (way->frame_words != popped)
		return false;
	struct a64_transfer load;
	if (a64_decode_transfer(word, &load)) {
		for (unsigned index = 0; load.is_of_words && index < load.count; index++) {
			way->fp_word = load.registers[index] == X29 ? index + 1 : way->fp_word;
			way->lr_word = load.registers[index] == X30 ? index + 1 : way->lr_word;
			probe->lacks_result |= load.registers[index] == 0;
		}
		return popped > 0 && load.is_load && !load.offset;
	}
	bool is_move = (word & 0xffe0ffff) == 0xaa0003e0 && a64_rm(word) != SP_OR_ZERO;
	way->result = is_move ? a64_rm(word) : 0;
	probe->lacks_result = !is_move && a64_rd(word) == 0;
	return popped > 0 || a64_signs_return(word) ||
	       (only_computes(word) && a64_rd(word) != X29 && a64_rd(word) != X30);
}

/*
 * A `ret` is simulated, so only an exit that is refused needs another place. A case of a switch
 * cannot be a `retaa` unless the function is a leaf, and those are seldom signed.
 */
struct error *find_early_exits(struct binary *binary, const struct function_code *code,
			       const struct function_exit *exit, early_exit_probes *probes)
{
	probes->count = 0;
	struct early_exit_probe probe = { .address = exit->address - LENGTH };
	if (may_be_probed(word_at(binary, exit->address)) || exit->address == code->start ||
	    may_jump_into(code, probe.address, exit->address) ||
	    !describe_way(word_at(binary, probe.address), &probe))
		return NULL;
	return VECTOR_PUSH(probes, probe);
}
