#include "recorder/agent/patches/survey.h"

// NOLINTBEGIN(bugprone-macro-parentheses): they name a type and a variable
#define FOR_EACH_DEFINITION(type, item, survey)                                                    \
	for (type *item = (survey)->definitions; item < (survey)->definitions + (survey)->count;   \
	     item++)
// NOLINTEND(bugprone-macro-parentheses)

static void add_definition(struct survey *survey, const char *text, struct allocator_name name,
			   const Elf64_Sym *symbol)
{
	FOR_EACH_DEFINITION(const struct definition, known, survey)
	{
		if (known->address == symbol->st_value && known->name.function == name.function &&
		    known->name.prefix_length == name.prefix_length)
			return;
	}
	if (survey->count == MAX_DEFINITIONS) {
		survey->overflows = true;
		return;
	}
	survey->definitions[survey->count++] = (struct definition){
		.symbol = text,
		.name = name,
		.address = symbol->st_value,
		.size = ELF64_ST_TYPE(symbol->st_info) == STT_FUNC ? symbol->st_size : 0,
		.is_local = ELF64_ST_BIND(symbol->st_info) == STB_LOCAL,
	};
}

static void add_definitions(struct survey *survey, const struct symbol_table *table)
{
	for (size_t index = 0; index < table->count; index++) {
		const Elf64_Sym *symbol = &table->symbols[index];
		unsigned type = ELF64_ST_TYPE(symbol->st_info);
		if (symbol->st_shndx == SHN_UNDEF || (type != STT_FUNC && type != STT_GNU_IFUNC))
			continue;
		const char *text = symbol_table_name(table, index);
		struct allocator_name name = allocator_function_find(text);
		if (name.function)
			add_definition(survey, text, name, symbol);
	}
}

/* Keeps the definitions that are an allocator's, and returns whether the module has one. */
static bool drop_namesakes(struct survey *survey)
{
	struct allocator_evidence evidence = { 0 };
	FOR_EACH_DEFINITION(const struct definition, definition, survey)
	allocator_evidence_add(&evidence, definition->name, definition->is_local);
	size_t kept = 0;
	FOR_EACH_DEFINITION(const struct definition, definition, survey)
	{
		if (survey->is_libc && definition->name.function->signature == SIGNATURE_STRDUP)
			continue;
		if (allocator_evidence_confirms(&evidence, definition->name, definition->is_local))
			survey->definitions[kept++] = *definition;
	}
	survey->count = kept;
	return allocator_evidence_suffices(&evidence);
}

/* The allocator function that a call or jump leads to, directly or through the PLT, or NULL. */
static const struct allocator_function *callee_of(const struct survey *survey,
						  struct instruction instruction)
{
	if (!instruction.target || instruction.flow < FLOW_CALL)
		return NULL;
	FOR_EACH_DEFINITION(const struct definition, definition, survey)
	{
		if (instruction_is_direct(&instruction) &&
		    definition->address == instruction.target)
			return definition->name.function;
	}
	return allocator_function_find(module_file_import(survey->file, &instruction)).function;
}

static bool allocates(const struct allocator_function *function)
{
	return function->signature != SIGNATURE_FREE && !function->is_slow_path &&
	       !allocator_function_is_for_mappings(function);
}

/*
 * Whether the code leaves the allocating to another allocator function. One that has blocks of its
 * own to give out returns on its fast path before it calls any.
 */
static bool forwards(const struct survey *survey, uint64_t address, size_t size, bool is_thorough)
{
	enum { HELPER_SIZE = 256 }; /* a guess, since helpers may have no symbols */

	struct code_bytes code = module_file_code(survey->file, address);
	struct instruction instruction;
	for (size_t at = 0; at < size && instruction_decode(code, at, &instruction);
	     at += instruction.length) {
		if (instruction.flow == FLOW_RETURN && !is_thorough)
			break;
		const struct allocator_function *callee = callee_of(survey, instruction);
		if (callee && allocates(callee) && instruction.target != address)
			return true;
		/* What follows an entry of the PLT is the next entry. */
		if (instruction.flow == FLOW_INDIRECT_JUMP && !is_thorough)
			break;
		if (is_thorough && instruction_is_direct(&instruction) &&
		    instruction.target - address >= size &&
		    forwards(survey, instruction.target, HELPER_SIZE, false))
			return true;
	}
	return false;
}

/* Of the names at one address, the C function's says most, and a mangled one least. */
static int rank(const struct definition *definition)
{
	const struct allocator_function *function = definition->name.function;
	return function->family != FAMILY_CXX ? 2 : !allocator_function_is_mangled(function);
}

/* Whether the definition speaks for its address, and some name there escapes interposition. */
static bool is_candidate(const struct survey *survey, const struct definition *definition)
{
	bool escapes = !survey->is_interposed;
	FOR_EACH_DEFINITION(const struct definition, alias, survey)
	{
		if (alias->address != definition->address)
			continue;
		if (rank(alias) > rank(definition) ||
		    (rank(alias) == rank(definition) && alias < definition))
			return false;
		escapes = escapes || !survey->is_interposed(survey, alias);
	}
	return escapes;
}

/*
 * Operators that get their memory from malloc need no patch. They must not have one either: the
 * compiler may have inlined delete, and their blocks may begin after a header of their own.
 */
static bool operators_forward(const struct survey *survey, bool has_allocator)
{
	FOR_EACH_DEFINITION(const struct definition, definition, survey)
	{
		const struct allocator_function *function = definition->name.function;
		if (allocator_function_is_mangled(function) && allocates(function) &&
		    !forwards(survey, definition->address, definition->size, !has_allocator))
			return false;
	}
	return true;
}

static enum verdict judge(const struct survey *survey, struct definition *definition,
			  bool skips_operators)
{
	if (!is_candidate(survey, definition) || (skips_operators && !rank(definition)))
		return VERDICT_NEEDLESS;
	if (relocator_inspect(module_file_code(survey->file, definition->address), definition->size,
			      survey->may_move_calls, &definition->displaced))
		return VERDICT_PATCH;
	return definition->name.function->is_slow_path ? VERDICT_NEEDLESS : VERDICT_UNMOVABLE;
}

void survey_run(struct survey *survey)
{
	survey->count = 0;
	survey->overflows = false;
	for (size_t section = 0; section < survey->file->section_count; section++) {
		struct symbol_table table = module_file_symbols(survey->file, section);
		add_definitions(survey, &table);
	}
	bool skips_operators = operators_forward(survey, drop_namesakes(survey));
	FOR_EACH_DEFINITION(struct definition, definition, survey)
	definition->verdict = judge(survey, definition, skips_operators);
}

size_t survey_count(const struct survey *survey, enum verdict verdict)
{
	size_t count = 0;
	FOR_EACH_DEFINITION(const struct definition, definition, survey)
	count += definition->verdict == verdict;
	return count;
}
