#include "analyzer/edit/redacted_copy.h"

#include <errno.h>

#include "analyzer/edit/baking.h"
#include "analyzer/edit/cut.h"
#include "analyzer/playback/spool.h"

static struct error *temporary_trace_init(struct temporary_trace *trace)
{
	snprintf(trace->name, sizeof(trace->name), "a copy of the trace in %s (set TMPDIR)",
		 spool_folder());
	trace->output = (struct output){ .file = spool_create(), .name = trace->name };
	if (!trace->output.file)
		return error_from_errno(errno, "cannot write %s", trace->name);
	/* The writer hands over whole chunks, and learns at once of a full disk. */
	setbuf(trace->output.file, NULL);
	snprintf(trace->link, sizeof(trace->link), "/proc/self/fd/%d", fileno(trace->output.file));
	trace->path = trace->link;
	return NULL;
}

void temporary_trace_deinit(struct temporary_trace *trace)
{
	output_deinit(&trace->output);
}

static struct playback_input input_of(const struct temporary_trace *trace, const char *name,
				      struct selection selection)
{
	return (struct playback_input){ .paths = &trace->path,
					.path_count = 1,
					.name = name,
					.selection = selection,
					.lookup.detail = DETAIL_RECORDED };
}

/* Changes `input` to read the baked copy. */
static struct error *bake(struct temporary_trace *copy, struct playback_input *input,
			  struct warnings *warnings)
{
	struct playback_input whole = *input;
	whole.selection = (struct selection){ .to = UINT64_MAX };
	whole.read_twice = true;
	struct playback *playback AUTO(playback_destroy) = NULL;
	struct baked baked;
	TRY(playback_create(&whole, &playback));
	TRY(temporary_trace_init(copy));
	TRY(bake_trace(playback, output_sink(&copy->output), &baked));
	*input = input_of(copy, playback->name, input->selection);
	return warnings_merge(warnings, "", &playback->symbols.warnings);
}

struct error *redacted_copy_init(struct temporary_trace *copy, struct playback_input *input,
				 struct warnings *warnings)
{
	struct temporary_trace baked CLEANUP(temporary_trace_deinit) = { 0 };
	TRY(bake(&baked, input, warnings));

	struct playback *playback AUTO(playback_destroy) = NULL;
	struct cut cut CLEANUP(cut_deinit) = { 0 };
	TRY(playback_create(input, &playback));
	TRY(temporary_trace_init(copy));
	TRY(cut_init(&cut, playback, CUT_REDACTS, output_sink(&copy->output)));
	TRY(playback_run(playback));

	/* The cut has chosen the processes, by a command that the copy may no longer have. */
	input->selection.pids = (id_list){ 0 };
	input->selection.command = NULL;
	*input = input_of(copy, REDACTED_COPY_NAME, input->selection);
	return NULL;
}
