#include "recorder/targets/default_suppressions.h"

#include <string.h>

#include "recorder/targets/small_functions.h"

static const char function_name[] = "__lsan_default_suppressions";

enum { PIECE_SIZE = 64 << 10 };

static bool section_has_name(const struct binary *binary, const GElf_Shdr *section, char *piece)
{
	for (uint64_t done = 0; done < section->sh_size;
	     done += PIECE_SIZE - sizeof(function_name)) {
		ssize_t size =
			pread(binary->descriptor, piece, MIN(PIECE_SIZE, section->sh_size - done),
			      (off_t)(section->sh_offset + done));
		if (size <= 0)
			break;
		if (memmem(piece, size, function_name, sizeof(function_name)))
			return true;
	}
	return false;
}

/* Most libraries are in no stack, so this spares them the reading and sorting of their symbols. */
static bool mentions_function(const struct binary *binary, char *piece)
{
	GElf_Shdr section;
	return (elf_file_section(binary->elf, ".dynstr", &section) &&
		section_has_name(binary, &section, piece)) ||
	       (elf_file_section(binary->elf, ".strtab", &section) &&
		section_has_name(binary, &section, piece));
}

/* The array need not be const: programs often declare it without, and never write to it. */
static struct error *read_text(const struct elf_file *file, uint64_t address,
			       struct catalog *catalog, struct module *module)
{
	struct cursor bytes = elf_file_read(file, address, STRING_MAX_LENGTH + 1);
	bool is_full = cursor_left(&bytes) > STRING_MAX_LENGTH;
	const char *text = cursor_string(&bytes);
	/* An empty array that can be written is there to be filled when the program runs. */
	if (bytes.failed || (!*text && elf_file_segment_at(file, address)->p_flags & PF_W))
		module->suppressions_flaw =
			bytes.failed && is_full ? SUPPRESSIONS_TOO_LONG : SUPPRESSIONS_NOT_CONSTANT;
	return catalog_add_string(catalog, text, &module->suppressions);
}

struct error *default_suppressions_read(const struct binary *binary, struct catalog *catalog,
					struct module *module)
{
	char *piece AUTO_FREE = NULL;
	TRY_ALLOCATE(piece, PIECE_SIZE);
	const struct elf_symbol *function = NULL;
	if (mentions_function(binary, piece))
		TRY(elf_file_function_named(binary->elf, function_name, &function));
	if (!function)
		return NULL;

	bool known = false;
	uint64_t address = 0;
	if (!function->indirect)
		TRY(function_constant_result(binary->elf, function->address, &known, &address));
	if (!known)
		module->suppressions_flaw = SUPPRESSIONS_NOT_CONSTANT;
	return known && address ? read_text(binary->elf, address, catalog, module) : NULL;
}
