/* The table of stacks, and the names by which other hosts' stacks and functions match them. */
#include "analyzer/models/finding_changes.h"
#include "analyzer/models/name_tree.h"
#include "analyzer/views/export/parquet/tables.h"
#include "common/hash.h"

struct error *matched_name_copy(const struct symbols *symbols, uint32_t call, char **copy)
{
	struct matched_name name = matched_name_of(symbols, call);
	TRY_MEMORY(*copy = strndup(name.text, name.length));
	return NULL;
}

/* Inlined frames are left out, since only a host with the debug files knows of them. */
struct error *stack_hash(struct tables *tables, uint32_t call, uint64_t *hash)
{
	const struct symbols *symbols = &tables->playback->symbols;
	struct buffer *names = &tables->names;
	names->size = 0;
	CALL_FOR_EACH(node, symbols, call) {
		if (symbols_place(symbols, node->place)->inlined)
			continue;
		const char *name = call_function(symbols, node)->distinct_name;
		buffer_put(names, name, length_without_suffix(name));
		buffer_put_byte(names, '\n');
	}
	if (symbols_call(symbols, call)->cut)
		buffer_printf(names, CUT_STACK_NAME "\n");
	TRY(buffer_check(names));
	*hash = hash_bytes(names->bytes, names->size);
	return NULL;
}

struct hashed_stack {
	struct table_file *table;
	struct id_text hash;
};

static struct error *write_frame(void *context, const struct cell frame[FRAME_COLUMNS])
{
	struct hashed_stack *stack = context;
	struct cell cells[1 + FRAME_COLUMNS] = { cell_text(stack->hash.text) };
	memcpy(cells + 1, frame, FRAME_COLUMNS * sizeof(*frame));
	return table_add_row(stack->table, cells);
}

struct error *stacks_write(struct tables *tables)
{
	const struct symbols *symbols = &tables->playback->symbols;
	struct table_column columns[1 + FRAME_COLUMNS] = { { "stack_hash", CELL_TEXT } };
	memcpy(columns + 1, frame_columns, sizeof(frame_columns));
	TRY(table_open(tables, &tables->stacks, "stacks", columns, ARRAY_LENGTH(columns)));
	TRY(VECTOR_EXTEND(&tables->hashes, tables->uses.count));
	for (uint32_t stack = 0; stack < tables->uses.count; stack++) {
		if (!stack_is_used(&tables->uses, stack))
			continue;
		uint64_t *hash = &tables->hashes.items[stack];
		TRY(stack_hash(tables, stack_shown_call(&tables->uses, symbols, stack), hash));
		struct hashed_stack hashed = { &tables->stacks, format_id(*hash) };
		TRY(stack_visit_frames(&tables->uses, symbols, stack, write_frame, &hashed));
	}
	return NULL;
}
