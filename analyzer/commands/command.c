/* Turns the options into what the playback and the models take. */
#include "analyzer/commands/command.h"

#include "analyzer/commands/watch.h"
#include "analyzer/views/text/caveats.h"

static struct error *redact_input(struct playback_input *input, struct temporary_trace *copy)
{
	struct warnings warnings CLEANUP(warnings_deinit) = { 0 };
	TRY(redacted_copy_init(copy, input, &warnings));
	/* These name debug files, so they stay out of the report. */
	warnings_announce(&warnings, WARNING_LOUD);
	return NULL;
}

static struct playback_input input_of(const struct options *options)
{
	return (struct playback_input){
		.paths = options->files.items,
		.path_count = options->files.count,
		.selection = { options->from, options->to, options->pids,
			       .command = options->command, .tids = options->tids },
		.lookup = { .detail = options->symbols,
			    .folders = options->debug_folders.items,
			    .folder_count = options->debug_folders.count,
			    .sysroot = options->sysroot },
	};
}

static struct memory_query query_of(const struct options *options)
{
	return (struct memory_query){
		.space = option_given(options, OPTION_SPACE) ? options->space : SPACE_COUNT,
		.older_than = options->older_than,
		.lists_objects = option_given(options, OPTION_OBJECTS),
		.shows_runtime_blocks = option_given(options, OPTION_NO_BUILTIN_SUPPRESSIONS),
		.suppression_files = options->suppressions,
		.wrappers = options->wrappers,
		.samples = { options->focus, options->ignore },
	};
}

static struct error *list_recordings(struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	TRY(recording_list_init(&invocation->merged, options->files.items, options->files.count));
	VECTOR_FOR_EACH(recording, &invocation->merged.recordings) {
		VECTOR_FOR_EACH(path, &recording->paths) {
			if (output_would_overwrite(options->output, *path) ||
			    output_would_overwrite(options->written_suppressions, *path))
				return error_create(
					"%s is a trace being read: write to another name", *path);
			output_inherit_privacy(&invocation->output, *path);
		}
	}
	return NULL;
}

struct error *command_open_traces(const struct command *command, struct invocation *invocation)
{
	const struct options *options = &invocation->options;
	struct playback_input input = input_of(options);
	input.path_count = command->compares ? 1 : input.path_count;
	input.source = invocation->source;
	input.read_twice = command->reads_twice;
	/* Each of two traces that are compared has its own of the pids. */
	input.selection.some_pids_suffice = command->compares;
	struct memory_query query = query_of(options);
	if (option_given(options, OPTION_MERGE))
		return list_recordings(invocation)
			       ?: analysis_create_merged(&invocation->merged, &input, &query,
							 &invocation->analysis);
	if (option_given(options, OPTION_REDACT) && !command->redacts_itself)
		TRY(redact_input(&input, &invocation->redacted));
	TRY(analysis_create(&input, &query, &invocation->analysis));
	input.paths++;
	if (options->baseline) {
		input.paths = &options->baseline;
		input.path_count = 1;
		input.selection.pids = (id_list){ 0 }; /* Another run has other pids. */
	}
	return command->compares || options->baseline
		       ? analysis_create(&input, &query, &invocation->second)
		       : NULL;
}

struct error *command_run(const struct command *command, struct invocation *invocation)
{
	invocation->output.name = invocation->options.output;
	VECTOR_FOR_EACH(file, &invocation->options.files)
		output_inherit_privacy(&invocation->output, *file);
	if (invocation->options.baseline)
		output_inherit_privacy(&invocation->output, invocation->options.baseline);
	if (command->example)
		TRY(output_refuse_terminal(&invocation->output, command->example));
	if (option_given(&invocation->options, OPTION_WATCH))
		return watch_run(command, invocation);
	struct error *error = command_open_traces(command, invocation) ?: command->run(invocation);
	output_deinit(&invocation->output);
	analysis_destroy(invocation->analysis);
	analysis_destroy(invocation->second);
	recording_list_deinit(&invocation->merged);
	temporary_trace_deinit(&invocation->redacted);
	return error;
}

enum cost chosen_cost(const struct options *options, const struct analysis *analysis)
{
	if (option_given(options, OPTION_OF))
		return options->of;
	bool about_memory = options->given & (TAKES(SPACE) | TAKES(SUPPRESSIONS) |
					      TAKES(NO_BUILTIN_SUPPRESSIONS) | TAKES(FAIL_OVER));
	about_memory |=
		option_given(options, OPTION_WRAPPER) && analysis_offers(analysis, COST_LEAKED);
	bool about_samples = options->given & TAKES_FILTER;
	if (about_memory && !about_samples)
		return COST_LEAKED;
	if (!analysis_offers(analysis, COST_CPU) && analysis_offers(analysis, COST_OFF_CPU))
		return COST_OFF_CPU;
	return analysis_offers(analysis, COST_CPU) || about_samples ? COST_CPU : COST_LEAKED;
}

struct error *read_chosen_profile(struct invocation *invocation, struct profile **profile)
{
	struct analysis *analysis = invocation->analysis;
	return profile_read(analysis, chosen_cost(&invocation->options, analysis), profile);
}

struct timeline_query timeline_query_of(const struct options *options)
{
	return (struct timeline_query){ option_given(options, OPTION_OF) ? options->of : COST_COUNT,
					options->step };
}
