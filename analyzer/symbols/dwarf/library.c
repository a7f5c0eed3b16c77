#include "analyzer/symbols/dwarf/library.h"

#include <elf.h>

#ifdef DW_LIBDWARF_VERSION_MAJOR
#define NUMBERED_LIBDWARF 1
typedef Dwarf_Obj_Access_Interface_a access_interface;
#else
#define NUMBERED_LIBDWARF 0
typedef Dwarf_Obj_Access_Interface access_interface;
#endif

struct dwarf_handle {
	access_interface access;
	Dwarf_Debug debug;
	struct named_section sections[1 + HANDLE_MAX_SECTIONS]; /* [0] is empty, as in ELF */
	size_t section_count;
};

/* This is only a default: a CU's header says whether its offsets take 4 bytes or 8. */
static Dwarf_Small offset_size(void *handle UNUSED)
{
	return 4;
}

static Dwarf_Small address_size(void *handle UNUSED)
{
	return 8;
}

static Dwarf_Unsigned section_count(void *handle)
{
	return ((struct dwarf_handle *)handle)->section_count;
}

#if NUMBERED_LIBDWARF

typedef Dwarf_Unsigned section_index;

static int describe_section(void *handle, section_index index,
			    Dwarf_Obj_Access_Section_a *description, int *failure UNUSED)
{
	const struct named_section *section = &((struct dwarf_handle *)handle)->sections[index];
	*description = (Dwarf_Obj_Access_Section_a){ .as_name = section->name,
						     .as_type = SHT_PROGBITS,
						     .as_size = cursor_left(&section->contents) };
	return DW_DLV_OK;
}

static Dwarf_Small byte_order(void *handle UNUSED)
{
	return DW_END_little;
}

/*
 * libdwarf rejects sections that are larger than the file, so it is told of a file that fits them.
 */
static Dwarf_Unsigned file_size(void *object)
{
	const struct dwarf_handle *handle = object;
	Dwarf_Unsigned size = sizeof(Elf64_Ehdr);
	for (size_t index = 0; index < handle->section_count; index++)
		size += sizeof(Elf64_Shdr) + cursor_left(&handle->sections[index].contents);
	return size;
}

#else

typedef Dwarf_Half section_index;

static int describe_section(void *handle, section_index index,
			    Dwarf_Obj_Access_Section *description, int *failure UNUSED)
{
	const struct named_section *section = &((struct dwarf_handle *)handle)->sections[index];
	*description = (Dwarf_Obj_Access_Section){ .name = section->name,
						   .type = SHT_PROGBITS,
						   .size = cursor_left(&section->contents) };
	return DW_DLV_OK;
}

static Dwarf_Endianness byte_order(void *handle UNUSED)
{
	return DW_OBJECT_LSB;
}

#endif

static int load_section(void *handle, section_index index, Dwarf_Small **bytes, int *failure UNUSED)
{
	*bytes = (Dwarf_Small *)((struct dwarf_handle *)handle)->sections[index].contents.at;
	return *bytes ? DW_DLV_OK : DW_DLV_NO_ENTRY;
}

#if NUMBERED_LIBDWARF
static const Dwarf_Obj_Access_Methods_a methods = {
	.om_get_section_info = describe_section,
	.om_get_byte_order = byte_order,
	.om_get_length_size = offset_size,
	.om_get_pointer_size = address_size,
	.om_get_filesize = file_size,
	.om_get_section_count = section_count,
	.om_load_section = load_section,
};
#else
static const Dwarf_Obj_Access_Methods methods = {
	.get_section_info = describe_section,
	.get_byte_order = byte_order,
	.get_length_size = offset_size,
	.get_pointer_size = address_size,
	.get_section_count = section_count,
	.load_section = load_section,
};
#endif

struct error *dwarf_handle_create(const struct named_section *sections, size_t count, bool split,
				  struct dwarf_handle **handle)
{
	struct dwarf_handle *created AUTO_FREE = NULL;
	TRY_ALLOCATE(created, 1);
	created->access = (access_interface){ created, &methods };
	created->sections[created->section_count++].name = "";
	for (size_t index = 0; index < count; index++) {
		if (cursor_left(&sections[index].contents))
			created->sections[created->section_count++] = sections[index];
	}

	/* Without this, libdwarf spends time entering each object that it allocates in a tree. */
	dwarf_set_de_alloc_flag(0);
	unsigned group = split ? DW_GROUPNUMBER_DWO : DW_GROUPNUMBER_BASE;
	Dwarf_Error failure = NULL;
	int status =
		dwarf_object_init_b(&created->access, NULL, NULL, group, &created->debug, &failure);
	if (status != DW_DLV_OK)
		return dwarf_outcome(created, status, &failure)
			       ?: error_create("sections are missing");
	*handle = TAKE(created);
	return NULL;
}

void dwarf_handle_destroy(struct dwarf_handle *handle)
{
	if (!handle)
		return;
#if NUMBERED_LIBDWARF
	dwarf_object_finish(handle->debug);
#else
	Dwarf_Error failure;
	dwarf_object_finish(handle->debug, &failure);
#endif
	free(handle);
}

Dwarf_Debug dwarf_handle_debug(const struct dwarf_handle *handle)
{
	return handle->debug;
}
