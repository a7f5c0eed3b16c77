#include "recorder/targets/small_functions.h"

#include "recorder/targets/arch/x86_64/decoder.h"

enum { MOST_INSTRUCTIONS = 32, LONGEST_INSTRUCTION = 15, LONGEST_FUNCTION = 4096 };

struct value {
	bool known;
	uint64_t number;
};

/* Compilers work out a lone result in rax, and without optimisation pass it through a local. */
struct machine {
	const struct elf_file *file;
	uint64_t next; /* the address of the next instruction */
	struct value rax;
	struct value local;
	int64_t local_offset; /* from rbp */
};

static bool is_read_only(const struct elf_file *file, uint64_t address)
{
	const GElf_Phdr *segment = elf_file_segment_at(file, address);
	const GElf_Phdr *relro = elf_file_segment(file, PT_GNU_RELRO);
	return segment &&
	       (!(segment->p_flags & PF_W) || (relro && address - relro->p_vaddr < relro->p_memsz));
}

static struct value relocated(Elf *elf, const GElf_Shdr *section, const GElf_Rela *relocation)
{
	uint32_t type = GELF_R_TYPE(relocation->r_info);
	if (type == R_X86_64_RELATIVE)
		return (struct value){ true, relocation->r_addend };
	Elf_Data *symbols = elf_getdata(elf_getscn(elf, section->sh_link), NULL);
	GElf_Sym symbol;
	if ((type != R_X86_64_GLOB_DAT && type != R_X86_64_64) || !symbols || !symbols->d_buf ||
	    !gelf_getsym(symbols, (int)GELF_R_SYM(relocation->r_info), &symbol) ||
	    symbol.st_shndx == SHN_UNDEF)
		return (struct value){ 0 };
	return (struct value){ true, symbol.st_value + relocation->r_addend };
}

/* The pointer that lies at an address once the loader is done, if the program cannot change it. */
static struct value load_pointer(const struct elf_file *file, uint64_t address)
{
	if (!is_read_only(file, address))
		return (struct value){ 0 };
	Elf *elf = elf_file_handle(file);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC))
			continue;
		Elf_Data *data = elf_getdata(section, NULL);
		GElf_Rela entry;
		for (int index = 0; data && data->d_buf && gelf_getrela(data, index, &entry);
		     index++) {
			if (entry.r_offset == address)
				return relocated(elf, &header, &entry);
		}
	}
	/* A program at a fixed address has the pointer in place, as does a packed relocation. */
	struct cursor bytes = elf_file_read(file, address, sizeof(uint64_t));
	uint64_t pointer = cursor_unsigned(&bytes, sizeof(uint64_t));
	return (struct value){ !bytes.failed, pointer };
}

static bool is_register(const cs_x86_op *operand, x86_reg name)
{
	return operand->type == X86_OP_REG && operand->reg == name;
}

static bool is_plain_memory(const cs_x86_op *operand)
{
	return operand->type == X86_OP_MEM && operand->mem.index == X86_REG_INVALID &&
	       operand->mem.segment == X86_REG_INVALID;
}

static bool is_local(const cs_x86_op *operand)
{
	return is_plain_memory(operand) && operand->mem.base == X86_REG_RBP &&
	       operand->size == sizeof(uint64_t);
}

static struct value address_of(const struct machine *machine, const cs_x86_op *operand)
{
	if (!is_plain_memory(operand))
		return (struct value){ 0 };
	uint64_t distance = operand->mem.disp;
	if (operand->mem.base == X86_REG_RAX)
		return (struct value){ machine->rax.known, machine->rax.number + distance };
	if (operand->mem.base == X86_REG_RIP)
		return (struct value){ true, machine->next + distance };
	return (struct value){ operand->mem.base == X86_REG_INVALID, distance };
}

static struct value value_of(const struct machine *machine, const cs_x86_op *operand)
{
	if (operand->type == X86_OP_IMM)
		return (struct value){ true, operand->imm };
	if (is_register(operand, X86_REG_RAX))
		return machine->rax;
	if (is_local(operand) && operand->mem.disp == machine->local_offset)
		return machine->local;
	struct value address = address_of(machine, operand);
	if (!address.known || operand->size != sizeof(uint64_t))
		return (struct value){ 0 };
	return load_pointer(machine->file, address.number);
}

/* Returns false for an instruction that a function with a constant result has no need of. */
static bool step(struct machine *machine, const cs_insn *instruction)
{
	const cs_x86_op *first = &instruction->detail->x86.operands[0];
	const cs_x86_op *second = first + 1;
	bool sets_result = is_register(first, X86_REG_RAX) || is_register(first, X86_REG_EAX);
	switch (instruction->id) {
	case X86_INS_ENDBR64:
	case X86_INS_NOP:
		return true;
	case X86_INS_PUSH:
	case X86_INS_POP:
		return is_register(first, X86_REG_RBP);
	case X86_INS_JMP:
		machine->next = first->imm;
		return first->type == X86_OP_IMM;
	case X86_INS_XOR:
		machine->rax = (struct value){ true, 0 };
		return sets_result && is_register(second, first->reg);
	case X86_INS_LEA:
		machine->rax = address_of(machine, second);
		return sets_result;
	case X86_INS_MOV:
	case X86_INS_MOVABS:
		if (sets_result) {
			machine->rax = value_of(machine, second);
		} else if (is_local(first)) {
			machine->local = value_of(machine, second);
			machine->local_offset = first->mem.disp;
		} else {
			return is_register(first, X86_REG_RBP) && is_register(second, X86_REG_RSP);
		}
		return true;
	default:
		return false;
	}
}

struct error *function_constant_result(const struct elf_file *file, uint64_t function, bool *known,
				       uint64_t *result)
{
	*known = false;
	struct decoder decoder CLEANUP(decoder_deinit) = { 0 };
	TRY(decoder_init(&decoder));
	struct machine machine = { .file = file, .next = function };
	for (int count = 0; count < MOST_INSTRUCTIONS; count++) {
		struct cursor code = elf_file_read(file, machine.next, LONGEST_INSTRUCTION);
		if (!decoder_next(&decoder, &code, &machine.next))
			break;
		if (decoder.instruction->id == X86_INS_RET) {
			*known = machine.rax.known;
			*result = machine.rax.number;
			break;
		}
		if (!step(&machine, decoder.instruction))
			break;
	}
	return NULL;
}

struct error *function_tail_callee(const struct elf_file *file, const struct elf_symbol *function,
				   uint64_t *callee)
{
	*callee = 0;
	struct decoder decoder CLEANUP(decoder_deinit) = { 0 };
	TRY(decoder_init(&decoder));
	uint64_t address = function->address;
	uint64_t found = 0;
	struct cursor code = elf_file_read(file, address, MIN(function->size, LONGEST_FUNCTION));
	while (decoder_next(&decoder, &code, &address)) {
		const cs_x86_op *target = &decoder.instruction->detail->x86.operands[0];
		if (decoder.instruction->id != X86_INS_JMP || target->type != X86_OP_IMM ||
		    target->imm - function->address < function->size)
			continue;
		if (found && found != (uint64_t)target->imm)
			return NULL;
		found = target->imm;
	}
	*callee = found;
	return NULL;
}
