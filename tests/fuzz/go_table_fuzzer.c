/*
 * A Go program's table can be anything. The input is the one segment of an ELF file that has Go's
 * note, loaded at the address 0x1000.
 */
#include "common/buffer.h"
#include "common/go_table.h"
#include "tests/fuzz/fuzzer.h"

enum { LOADED_AT = 0x1000, SEARCHED_CODE = 512 };

struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr segments[2];
	Elf64_Nhdr note;
	char note_name[4];
};

static struct elf_file *wrap(const uint8_t *data, size_t size)
{
	struct headers headers = {
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_version = EV_CURRENT,
			  .e_phoff = offsetof(struct headers, segments),
			  .e_phentsize = sizeof(Elf64_Phdr),
			  .e_phnum = 2 },
		.segments = { { PT_NOTE, .p_offset = offsetof(struct headers, note),
				.p_filesz = sizeof(headers) - offsetof(struct headers, note) },
			      { PT_LOAD, PF_R | PF_W, sizeof(headers), LOADED_AT,
				.p_filesz = size } },
		.note.n_namesz = 4,
		.note_name = "Go",
	};
	struct buffer image CLEANUP(buffer_deinit) = { 0 };
	buffer_put(&image, &headers, sizeof(headers));
	buffer_put(&image, data, size);
	struct elf_file *file = NULL;
	REQUIRE(!image.failed && !elf_file_open_memory(image.bytes, image.size, &file));
	return file;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct elf_file *file AUTO(elf_file_destroy) = wrap(data, size);
	struct go_table *table;
	REQUIRE(elf_file_is_go(file) && !elf_file_go_table(file, &table));
	for (uint64_t address = 0; table && address < SEARCHED_CODE; address += 3) {
		const struct elf_symbol *symbol = go_table_function_at(table, address);
		REQUIRE(!symbol ||
			(address - symbol->address < symbol->size && strlen(symbol->name) < size));
		struct go_place places[8];
		size_t count = go_table_places(table, address, places, ARRAY_LENGTH(places));
		REQUIRE(count <= ARRAY_LENGTH(places));
		REQUIRE(!count || (symbol && places[count - 1].function == symbol->name));
		for (size_t index = 0; index < count; index++)
			REQUIRE(strlen(places[index].function) < size &&
				strlen(places[index].file) < size);
	}
	return 0;
}
