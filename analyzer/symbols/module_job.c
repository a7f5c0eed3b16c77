#include "analyzer/symbols/module_job.h"

#include "analyzer/symbols/dwarf/lookup.h"
#include "analyzer/symbols/locate/relocatable.h"
#include "analyzer/symbols/locate/worker.h"
#include "common/go_table.h"

/* Each frame counts as this many bytes of input when the worker's limits are set. */
enum { FRAME_WEIGHT = 64 };

struct target {
	uint64_t address; /* in the files that were found; 0 if it has none there */
	bool answered;
	bool has_line;
};

struct task {
	const struct module_job *job;
	struct buffer *answer;
	struct servers servers;
	struct module_files files;
	struct elf_file *mini_symbols;
	struct go_table *go_table; /* belongs to files.go */
	struct target *targets; /* one for each of the job's frames */
	bool troubled;
};

static void task_deinit(struct task *task)
{
	free(task->targets);
	elf_file_destroy(task->mini_symbols);
	module_files_deinit(&task->files);
	buffer_deinit(&task->servers.warnings);
}

static const struct frame *task_frame(const struct task *task, size_t index)
{
	return catalog_frame(task->job->catalog, task->job->frames[index]);
}

static const char *recorded_name(const struct task *task, size_t index)
{
	return catalog_string(task->job->catalog, task_frame(task, index)->name);
}

static void put_text(struct buffer *answer, const char *text)
{
	buffer_put(answer, text ?: "", strlen(text ?: "") + 1);
}

/* Only a module's first problem is reported, since one cause is enough to act on. */
static void put_problem(void *context, const char *message)
{
	struct task *task = context;
	if (task->troubled)
		return;
	task->troubled = true;
	buffer_put_byte(task->answer, ANSWER_PROBLEM);
	put_text(task->answer, message);
}

static void put_error(struct task *task, struct error *error)
{
	if (error)
		put_problem(task, error_message(error));
	error_destroy(error);
}

static void put_findings(struct task *task)
{
	const struct module_files *files = &task->files;
	const struct debug_file *go = task->go_table ? files->go : NULL;
	const struct debug_file *best =
		files->dwarf ?: go ?: files->mini_symbols ?: files->symbol_table;
	if (best) {
		buffer_put_byte(task->answer, ANSWER_SOURCE);
		buffer_put_varint(task->answer, files->dwarf	      ? SYMBOLS_DWARF
						: go		      ? SYMBOLS_GO_TABLE
						: files->mini_symbols ? SYMBOLS_MINI_DEBUG_INFO
								      : SYMBOLS_TABLE);
		put_text(task->answer, best->path);
	}
	if (!files->dwarf && files->problem)
		put_problem(task, error_message(files->problem));

	buffer_put_byte(task->answer, ANSWER_SERVERS);
	buffer_put_varint(task->answer, task->servers.failed);
	struct cursor warnings =
		cursor_over(task->servers.warnings.bytes, task->servers.warnings.size);
	while (cursor_left(&warnings)) {
		buffer_put_byte(task->answer, ANSWER_WARNING);
		put_text(task->answer, cursor_string(&warnings));
	}
}

/* The frame of a scan's global root lies in a variable. *symbol is NULL if none covers it. */
static struct error *find_variable(struct elf_file *file, uint64_t address,
				   const struct elf_symbol **symbol)
{
	const struct elf_symbol *variables;
	size_t count;
	TRY(elf_file_variables(file, &variables, &count));
	*symbol = elf_symbol_at(variables, count, address);
	return NULL;
}

/*
 * Checks a binary that has no build id against the recorded frames, because the same path can be
 * another file here than it was in the target's container. It compares where functions start and
 * not their names, from which the recorder drops a version.
 */
static struct error *check_unidentified(struct task *task)
{
	struct debug_file *binary = task->files.binary;
	for (size_t index = 0; binary && index < task->job->frame_count; index++) {
		const struct frame *frame = task_frame(task, index);
		if (!frame_has_symbol(task->job->catalog, frame))
			continue;
		const struct elf_symbol *symbol;
		TRY(elf_file_function_at(binary->elf, frame->address, &symbol));
		if (!symbol)
			TRY(find_variable(binary->elf, frame->address, &symbol));
		if (!symbol)
			TRY(elf_file_unsized_function_before(binary->elf, frame->address, &symbol));
		if (!symbol || symbol->address != frame->address - frame->offset) {
			put_error(task, error_create("%s is another build (its functions differ)",
						     binary->path));
			module_files_deinit(&task->files);
			break;
		}
	}
	return NULL;
}

static struct error *find_files(struct task *task)
{
	const struct module_job *job = task->job;
	const struct module *module = catalog_module(job->catalog, job->module);
	task->files.module =
		(struct module_identity){ module->kind, catalog_string(job->catalog, module->path),
					  catalog_string(job->catalog, module->build_id) };
	struct servers *servers = job->use_servers ? &task->servers : NULL;
	TRY(search_module(job->search, servers, &task->files));
	if (!module->build_id)
		TRY(check_unidentified(task));
	if (task->files.dwarf && job->detail == DETAIL_LINES)
		put_error(task, search_dwz_file(job->search, servers, &task->files));
	if (task->files.go)
		TRY(elf_file_go_table(task->files.go->elf, &task->go_table));
	if (task->files.go && !task->go_table && !task->files.dwarf)
		put_error(task,
			  error_create("the Go table of %s is damaged, or not in a form of Go "
				       "1.16 to 1.26",
				       task->files.go->path));
	put_findings(task);
	return worker_send(task->answer);
}

/*
 * The kernel lays a module's sections out in its own way, so a frame is placed by its symbol.
 * Without a unique symbol it can still be placed if it is in .text, which the kernel loads first.
 */
static uint64_t kernel_module_address(const struct task *task, const struct debug_file *file,
				      size_t index)
{
	const struct frame *frame = task_frame(task, index);
	uint64_t start =
		frame->name ? relocatable_symbol_address(file, recorded_name(task, index)) : 0;
	if (start)
		return start + frame->offset;
	struct address_range text = relocatable_text(file);
	return frame->address < text.end - text.start ? text.start + frame->address : 0;
}

static struct error *place_frames(struct task *task)
{
	const struct module_files *files = &task->files;
	const struct debug_file *file = files->symbol_table ?: files->dwarf ?: files->mini_symbols;
	uint64_t base = 0;
	if (files->module.kind == MODULE_KERNEL) {
		base = relocatable_symbol_address(file, "_stext");
		if (!base)
			return error_create("%s lacks the symbol _stext", file->path);
	}
	TRY_ALLOCATE(task->targets, task->job->frame_count);
	for (size_t index = 0; index < task->job->frame_count; index++)
		task->targets[index].address = files->module.kind == MODULE_KERNEL_MODULE
						       ? kernel_module_address(task, file, index)
						       : base + task_frame(task, index)->address;
	return NULL;
}

/* *name is NULL if no symbol covers the frame. */
static struct error *find_symbol(struct task *task, size_t index, const char **name)
{
	const struct module_files *files = &task->files;
	uint64_t address = task->targets[index].address;
	const struct elf_symbol *symbol = NULL;
	if (files->symbol_table && files->module.kind != MODULE_KERNEL_MODULE)
		TRY(elf_file_function_at(files->symbol_table->elf, address, &symbol));
	if (!symbol && task->go_table)
		symbol = go_table_function_at(task->go_table, address);
	if (!symbol && task->mini_symbols)
		TRY(elf_file_function_at(task->mini_symbols, address, &symbol));
	if (!symbol && files->symbol_table && files->module.kind == MODULE_FILE)
		TRY(find_variable(files->symbol_table->elf, address, &symbol));
	/* The recorder has judged the binary's own symbols, of which some may have been stripped.
	 */
	if (!symbol && files->symbol_table && files->symbol_table != files->binary &&
	    files->module.kind == MODULE_FILE) {
		TRY(elf_file_unsized_function_before(files->symbol_table->elf, address, &symbol));
		uint64_t offset = task_frame(task, index)->offset;
		if (symbol && offset && symbol->address < address - offset)
			symbol = NULL;
	}
	*name = symbol ? symbol->name : NULL;
	return NULL;
}

/*
 * The function that really is on the stack keeps its symbol, so that it has the same name with and
 * without DWARF. DWARF knows glibc's malloc as __GI___libc_malloc, and leaves the scope out of the
 * names of static C++ functions.
 */
static struct error *put_frame(void *context, uint32_t index, const struct source_place *places,
			       size_t count)
{
	struct task *task = context;
	struct buffer *answer = task->answer;
	const char *symbol = recorded_name(task, index);
	size_t length = strlen(symbol);
	if (frame_wants_name(task->job->catalog, task_frame(task, index))) {
		TRY(find_symbol(task, index, &symbol));
		symbol = symbol ?: places[count - 1].function ?: "";
		length = strcspn(symbol, "@"); /* drop a symbol version, as the recorder does */
	}
	task->targets[index].answered = true;
	task->targets[index].has_line = places[0].file;
	if (!length && !places[0].file && count == 1)
		return NULL;

	buffer_put_byte(answer, ANSWER_FRAME);
	buffer_put_varint(answer, task->job->frames[index]);
	buffer_put_varint(answer, count);
	buffer_put(answer, symbol, length);
	for (size_t level = count; level--;) {
		put_text(answer, level == count - 1 ? "" : places[level].function);
		put_text(answer, places[level].file);
		buffer_put_varint(answer, places[level].line);
	}
	return NULL;
}

static struct error *send_progress(void *context)
{
	return worker_send(((struct task *)context)->answer);
}

static struct error *find_lines(struct task *task)
{
	struct query *queries AUTO_FREE = NULL;
	TRY_ALLOCATE(queries, task->job->frame_count);
	for (size_t index = 0; index < task->job->frame_count; index++)
		queries[index] =
			(struct query){ .address = task->targets[index].address, .tag = index };
	struct dwarf_listener listener = { put_frame, put_problem, send_progress, task };
	return dwarf_lookup(task->job->search, &task->files, queries, task->job->frame_count,
			    &listener);
}

/* It also serves beside DWARF, which may cover only the C code of a program. */
static struct error *find_go_lines(struct task *task)
{
	struct go_place found[INLINE_MAX_DEPTH];
	struct source_place places[INLINE_MAX_DEPTH];
	for (size_t index = 0; index < task->job->frame_count; index++) {
		const struct target *target = &task->targets[index];
		size_t count = target->has_line ? 0
						: go_table_places(task->go_table, target->address,
								  found, ARRAY_LENGTH(found));
		for (size_t level = 0; level < count; level++)
			places[level] =
				(struct source_place){ found[level].function, found[level].file,
						       found[level].line };
		if (count)
			TRY(put_frame(task, index, places, count));
	}
	return NULL;
}

struct error *module_job_run(void *job, struct buffer *answer)
{
	struct task task CLEANUP(task_deinit) = { .job = job, .answer = answer };
	task.servers.failed = task.job->failed_servers;
	TRY(find_files(&task));
	const struct module_files *files = &task.files;
	if (!task.job->frame_count ||
	    !(files->dwarf || files->symbol_table || files->mini_symbols || task.go_table))
		return NULL;

	worker_confine(task.job->frame_count * FRAME_WEIGHT);
	VECTOR_FOR_EACH(file, &files->opened)
		worker_confine((*file)->status.st_size);
	TRY(place_frames(&task));
	if (files->mini_symbols && !(files->dwarf && files->dwarf == files->symbol_table)) {
		struct error *error =
			debug_file_mini_symbols(files->mini_symbols, &task.mini_symbols);
		if (error)
			put_error(&task,
				  error_wrap(error, "%s is damaged", files->mini_symbols->path));
	}
	if (files->dwarf && task.job->detail == DETAIL_LINES)
		put_error(&task, find_lines(&task));
	if (task.go_table && task.job->detail == DETAIL_LINES)
		TRY(find_go_lines(&task));
	for (size_t index = 0; index < task.job->frame_count; index++) {
		if (!task.targets[index].answered && !task_frame(&task, index)->name)
			TRY(put_frame(&task, index, &(struct source_place){ 0 }, 1));
	}
	return NULL;
}
