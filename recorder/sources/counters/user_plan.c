#include "recorder/sources/counters/user_plan.h"

#include "bpf/counters_wire.h"
#include "common/go_table.h"
#include "recorder/sources/counters/user_names.h"
#include "recorder/uprobes/cheap_probes.h"

/* An instruction that is both the entry and an exit of a function gets one probe for both. */
static struct error *add_probe(probe_vector *probes, uint64_t address, union counting_cookie cookie)
{
	VECTOR_FOR_EACH(probe, probes) {
		if (probe->address == address &&
		    (union counting_cookie){ .bits = probe->cookie }.function == cookie.function) {
			probe->cookie |= cookie.bits;
			return NULL;
		}
	}
	return VECTOR_PUSH(probes, (struct probe){ address, cookie.bits });
}

static struct error *add_exit(struct binary *binary, const struct function_code *code,
			      const struct function_exit *exit, uint16_t number,
			      probe_vector *probes, struct counted_code *outcome)
{
	early_exit_probes early CLEANUP(vector_deinit) = { 0 };
	if (exit->is_refused && exit->kind == EXIT_RETURN)
		TRY(find_early_exits(binary, code, exit, &early));
	/* A probe cannot tell whether a jump is taken. */
	if (exit->kind == EXIT_CONDITIONAL_TAIL_CALL || (exit->is_refused && !early.count)) {
		outcome->lacks_exits = true;
		return NULL;
	}
	outcome->jumps_away |= exit->kind == EXIT_TAIL_CALL;
	outcome->callee = outcome->callee ?: exit->callee;
	union counting_cookie cookie = { .function = number,
					 .enters = exit->is_also_entry,
					 .exits = true,
					 .early_exit = early.count ? early.items[0].way.bits : 0 };
	return add_probe(probes, early.count ? early.items[0].address : exit->address, cookie);
}

/* The exits are probed first, so that no call is seen to begin whose end would be missed. */
static struct error *add_function(struct binary *binary, uint64_t address, uint16_t number,
				  probe_vector *probes, struct counted_code *outcome)
{
	struct function_code code CLEANUP(function_code_deinit) = { 0 };
	TRY(function_code_read(binary, address, &code));
	if (!code.understood && !code.exits.count)
		outcome->refusal = "its exits cannot be found in its code; count a caller";
	if (code.is_refused)
		outcome->refusal = "a probe on its first instruction would be refused, or could "
				   "harm it; count a caller";
	outcome->lacks_exits |= !code.understood;
	VECTOR_FOR_EACH(exit, &code.exits)
		TRY(add_exit(binary, &code, exit, number, probes, outcome));
	return add_probe(probes, code.entry,
			 (union counting_cookie){
				 .function = number, .enters = true, .restarts = code.restarts });
}

struct error *user_plan_add(struct binary *binary, const char *name, uint16_t number,
			    probe_vector *probes, struct counted_code *outcome)
{
	symbol_vector symbols CLEANUP(vector_deinit) = { 0 };
	TRY(user_names_find(binary->elf, name, &symbols));
	struct go_table *go;
	TRY(elf_file_go_table(binary->elf, &go));
	*outcome = (struct counted_code){ .found = symbols.count ||
						   (go && go_table_has_function(go, name)) };
	if (outcome->found && elf_file_is_go(binary->elf))
		outcome->refusal = "Go moves a call between stacks and threads, so a thread's "
				   "counters say nothing of it; sample it with --cpu";

	size_t before = probes->count;
	VECTOR_FOR_EACH(symbol, &symbols) {
		if ((*symbol)->indirect)
			outcome->refusal = "the loader picks one of several versions of it (it is "
					   "an IFUNC); count that version or a caller";
		if (!outcome->refusal)
			TRY(add_function(binary, (*symbol)->address, number, probes, outcome));
	}
	if (outcome->refusal)
		probes->count = before;
	return NULL;
}
