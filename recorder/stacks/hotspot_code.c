#include "recorder/stacks/hotspot_code.h"

#include "recorder/system/path_text.h"
#include "recorder/system/remote_read.h"

enum {
	MOST_ROWS = 8192,
	LONGEST_NAME = 32,
	/* A byte of a segment map says how far back to look for the block's start, or else this. */
	FREE_SEGMENT = 0xff,
	MOST_HOPS = 1024,
};

enum fact {
	HEAPS,
	ARRAY_COUNT,
	ARRAY_ITEMS,
	HEAP_MEMORY,
	HEAP_SEGMENT_MAP,
	HEAP_SEGMENT_BITS,
	SPACE_START,
	SPACE_END,
	COMPILE_ID,
	BLOCK_HEADER_SIZE,
	FACT_COUNT,
};

static const struct {
	const char *type;
	const char *field; /* NULL for the type's size */
} names[FACT_COUNT] = {
	[HEAPS] = { "CodeCache", "_heaps" },
	[ARRAY_COUNT] = { "GrowableArrayBase", "_len" },
	[ARRAY_ITEMS] = { "GrowableArray<int>", "_data" },
	[HEAP_MEMORY] = { "CodeHeap", "_memory" },
	[HEAP_SEGMENT_MAP] = { "CodeHeap", "_segmap" },
	[HEAP_SEGMENT_BITS] = { "CodeHeap", "_log2_segment_size" },
	[SPACE_START] = { "VirtualSpace", "_low_boundary" },
	[SPACE_END] = { "VirtualSpace", "_high_boundary" },
	[COMPILE_ID] = { "nmethod", "_compile_id" },
	[BLOCK_HEADER_SIZE] = { "HeapBlock", NULL },
};

struct reader {
	uint32_t tid;
	bool failed; /* stays set, as in a cursor */
	uint64_t shift;
	const struct elf_symbol *variables;
	size_t variable_count;
	uint64_t facts[FACT_COUNT];
	unsigned found; /* a bit for each */
};

static void read_bytes(struct reader *reader, uint64_t address, void *bytes, size_t size)
{
	reader->failed = reader->failed || remote_read(reader->tid, address, bytes, size) <= 0;
}

static uint64_t read_number(struct reader *reader, uint64_t address, size_t size)
{
	uint64_t value = 0;
	read_bytes(reader, address, &value, size);
	return value;
}

/* Reads gHotSpotVMStructs, gHotSpotVMTypeEntryArrayStride and the like. */
static uint64_t read_export(struct reader *reader, const char *table, const char *rest)
{
	struct path_text name = path_printf("gHotSpotVM%s%s", table, rest);
	for (size_t index = 0; index < reader->variable_count; index++) {
		if (strcmp(reader->variables[index].name, name.text) == 0)
			return read_number(reader, reader->variables[index].address - reader->shift,
					   8);
	}
	reader->failed = true;
	return 0;
}

/* Returns false for a null pointer, which ends a table. */
static bool read_name(struct reader *reader, uint64_t address, char name[LONGEST_NAME + 1])
{
	uint64_t pointer = read_number(reader, address, 8);
	memset(name, 0, LONGEST_NAME + 1);
	if (pointer)
		read_bytes(reader, pointer, name, LONGEST_NAME);
	return pointer && !reader->failed;
}

static void read_table(struct reader *reader, bool of_fields)
{
	const char *table = of_fields ? "Struct" : "Type";
	uint64_t row = read_export(reader, table, "s");
	uint64_t stride = read_export(reader, table, "EntryArrayStride");
	uint64_t type_at = read_export(reader, table, "EntryTypeNameOffset");
	uint64_t value_at =
		read_export(reader, table, of_fields ? "EntryOffsetOffset" : "EntrySizeOffset");
	uint64_t field_at = read_export(reader, "Struct", "EntryFieldNameOffset");
	uint64_t address_at = read_export(reader, "Struct", "EntryAddressOffset");
	char type[LONGEST_NAME + 1];
	char field[LONGEST_NAME + 1];
	for (int left = MOST_ROWS; left-- && read_name(reader, row + type_at, type);
	     row += stride) {
		for (int fact = 0; fact < FACT_COUNT; fact++) {
			if (strcmp(names[fact].type, type) != 0 || of_fields == !names[fact].field)
				continue;
			if (of_fields && (!read_name(reader, row + field_at, field) ||
					  strcmp(names[fact].field, field) != 0))
				continue;
			reader->facts[fact] = read_number(
				reader, row + (fact == HEAPS ? address_at : value_at), 8);
			reader->found |= 1 << fact;
		}
	}
}

static struct code_heap read_heap(struct reader *reader, uint64_t heap)
{
	const uint64_t *facts = reader->facts;
	uint64_t start = read_number(reader, heap + facts[HEAP_MEMORY] + facts[SPACE_START], 8);
	return (struct code_heap){
		.start = start,
		.size = read_number(reader, heap + facts[HEAP_MEMORY] + facts[SPACE_END], 8) -
			start,
		.segment_map =
			read_number(reader, heap + facts[HEAP_SEGMENT_MAP] + facts[SPACE_START], 8),
		.segment_bits = read_number(reader, heap + facts[HEAP_SEGMENT_BITS], 4) % 32,
	};
}

struct error *hotspot_code_init(struct hotspot_code *code, uint32_t tid,
				const struct region *libjvm)
{
	*code = (struct hotspot_code){ 0 };
	struct reader reader = { tid, .shift = libjvm->shift };
	TRY(elf_file_variables(libjvm->binary->elf, &reader.variables, &reader.variable_count));
	read_table(&reader, true);
	read_table(&reader, false);
	if (reader.found != (1 << FACT_COUNT) - 1)
		return NULL;
	uint64_t array = read_number(&reader, reader.facts[HEAPS], 8);
	uint64_t count = read_number(&reader, array + reader.facts[ARRAY_COUNT], 4);
	uint64_t items = read_number(&reader, array + reader.facts[ARRAY_ITEMS], 8);
	count = MIN(count, HOTSPOT_MOST_HEAPS);
	for (size_t index = 0; index < count; index++)
		code->heaps[index] = read_heap(&reader, read_number(&reader, items + 8 * index, 8));
	code->id_offset = reader.facts[BLOCK_HEADER_SIZE] + reader.facts[COMPILE_ID];
	code->heap_count = reader.failed ? 0 : count;
	return NULL;
}

/*
 * A new block may be cut from the end of a free one, whose id then stays; so the address's byte of
 * the segment map is a witness too. A block of stubs has no id, but lasting bytes in that place.
 */
bool hotspot_code_witness(const struct hotspot_code *code, uint32_t tid, uint64_t address,
			  struct code_witness *witness)
{
	const struct code_heap *heap = code->heaps;
	while (heap < code->heaps + code->heap_count && address - heap->start >= heap->size)
		heap++;
	if (heap == code->heaps + code->heap_count)
		return false;
	struct reader reader = { .tid = tid };
	uint64_t own = (address - heap->start) >> heap->segment_bits;
	uint64_t first = own;
	for (uint64_t back = 1, hops = 0; back; first -= back) {
		back = read_number(&reader, heap->segment_map + first, 1);
		if (reader.failed || back == FREE_SEGMENT || back > first || ++hops > MOST_HOPS)
			return false;
	}
	uint64_t id = heap->start + (first << heap->segment_bits) + code->id_offset;
	*witness = (struct code_witness){ { id, heap->segment_map + own }, .sizes = { 4, 1 } };
	return true;
}
