#include "recorder/kernel/symbols.h"

#include <string.h>

#include "common/units.h"

/* The list gives no sizes. Other than BPF programs, the kernel generates code a page at a time. */
#define MAX_GENERATED_SIZE (4 * KIB)

static struct error *add_name(struct kernel_symbols *symbols, const char *name, uint32_t *offset)
{
	*offset = symbols->names.size;
	buffer_put(&symbols->names, name, strlen(name) + 1);
	return buffer_check(&symbols->names);
}

static struct error *add_owner(struct kernel_symbols *symbols, const char *name,
			       struct kernel_code_owner owner)
{
	TRY(add_name(symbols, name, &owner.name));
	return VECTOR_PUSH(&symbols->owners, owner);
}

/* "NAME SIZE USERS DEPENDENTS STATE ADDRESS" */
static struct error *read_modules(struct kernel_symbols *symbols, const char *path)
{
	FILE *file AUTO_FCLOSE = fopen(path, "re");
	char *line AUTO_FREE = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		char *rest = line;
		const char *name = strsep(&rest, " ");
		const char *address = rest ? strstr(rest, " 0x") : NULL;
		if (!address)
			continue;
		uint64_t start = strtoull(address, NULL, 16);
		TRY(add_owner(symbols, name,
			      (struct kernel_code_owner){ MODULE_KERNEL_MODULE, 0, start,
							  start + strtoull(rest, NULL, 10) }));
	}
	return NULL;
}

/* *index comes in as the owner of the line before, which is the likeliest. */
static struct error *find_owner(struct kernel_symbols *symbols, const char *name, uint32_t *index)
{
	if (*index &&
	    strcmp(kernel_symbols_name(symbols, symbols->owners.items[*index].name), name) == 0)
		return NULL;
	for (*index = 1; *index < symbols->owners.count; (*index)++) {
		if (strcmp(kernel_symbols_name(symbols, symbols->owners.items[*index].name),
			   name) == 0)
			return NULL;
	}
	enum module_kind kind = strcmp(name, "bpf") == 0 ? MODULE_BPF : MODULE_KERNEL_MODULE;
	return add_owner(symbols, name, (struct kernel_code_owner){ .kind = kind });
}

/* A line reads "ADDRESS TYPE NAME". Returns where the name starts, or NULL unless it is code. */
static char *parse_function(char *line, uint64_t *address)
{
	char *rest;
	*address = strtoull(line, &rest, 16);
	return rest[0] == ' ' && rest[1] && strchr("tTwW", rest[1]) && rest[2] == ' ' ? rest + 3
										      : NULL;
}

bool kernel_symbols_have_addresses(void)
{
	FILE *file AUTO_FCLOSE = fopen(KALLSYMS, "re");
	uint64_t address;
	for (char line[1024]; file && fgets(line, sizeof(line), file);) {
		if (parse_function(line, &address))
			return address;
	}
	return false;
}

/* Outside the kernel proper, a tab and "[OWNER]" follow the name. */
static struct error *read_symbol(struct kernel_symbols *symbols, char *line, uint32_t *last_owner)
{
	struct kernel_symbol symbol = { 0 };
	char *rest = parse_function(line, &symbol.address);
	if (!rest)
		return NULL;
	const char *name = strsep(&rest, "\t\n");
	/* These name the padding in front of a function. */
	if (strncmp(name, "__pfx_", 6) == 0 || strncmp(name, "__cfi_", 6) == 0)
		return NULL;

	if (rest && rest[0] == '[') {
		rest++;
		TRY(find_owner(symbols, strsep(&rest, "]"), last_owner));
		symbol.owner = *last_owner;
	} else if (strcmp(name, "_stext") == 0) {
		symbols->owners.items[0].start = symbol.address;
	} else if (strcmp(name, "_etext") == 0) {
		symbols->owners.items[0].end = symbol.address;
	}
	TRY(add_name(symbols, name, &symbol.name));
	return VECTOR_PUSH(&symbols->symbols, symbol);
}

/* Of the aliases at one address the kernel lists the best first, and a search finds the last. */
static int compare_symbols(const void *left_pointer, const void *right_pointer)
{
	const struct kernel_symbol *left = left_pointer;
	const struct kernel_symbol *right = right_pointer;
	return COMPARE(left->address, right->address) ?: COMPARE(right->name, left->name);
}

struct error *kernel_symbols_init(struct kernel_symbols *symbols, const char *kallsyms,
				  const char *modules)
{
	*symbols = (struct kernel_symbols){ 0 };
	TRY(add_owner(symbols, "[kernel]", (struct kernel_code_owner){ .kind = MODULE_KERNEL }));
	TRY(read_modules(symbols, modules));

	FILE *file AUTO_FCLOSE = fopen(kallsyms, "re");
	char *line AUTO_FREE = NULL;
	uint32_t last_owner = 0;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;)
		TRY(read_symbol(symbols, line, &last_owner));
	VECTOR_SORT(&symbols->symbols, compare_symbols);
	return NULL;
}

void kernel_symbols_deinit(struct kernel_symbols *symbols)
{
	vector_deinit(&symbols->symbols);
	vector_deinit(&symbols->owners);
	buffer_deinit(&symbols->names);
}

bool kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address,
			 struct kernel_place *place)
{
	size_t after = 0;
	for (size_t end = symbols->symbols.count; after < end;) {
		size_t middle = after + (end - after) / 2;
		if (symbols->symbols.items[middle].address <= address)
			after = middle + 1;
		else
			end = middle;
	}
	if (!after || !symbols->symbols.items[after - 1].address)
		return false;

	const struct kernel_symbol *symbol = &symbols->symbols.items[after - 1];
	const struct kernel_code_owner *owner = &symbols->owners.items[symbol->owner];
	uint64_t start = owner->start ?: symbol->address;
	*place = (struct kernel_place){
		.kind = owner->kind,
		.module = kernel_symbols_name(symbols, owner->name),
		.function = kernel_symbols_name(symbols, symbol->name),
		.module_address = address - start,
		.offset = address - symbol->address,
	};
	return owner->kind == MODULE_BPF ||
	       address - start < (owner->start ? owner->end - start : MAX_GENERATED_SIZE);
}
