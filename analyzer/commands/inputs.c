#include "analyzer/commands/inputs.h"

struct playback_input input_of(const struct options *options)
{
	return (struct playback_input){
		.paths = options->files.items,
		.path_count = options->files.count,
		.selection = { options->from, options->to, .pids = options->pids },
		.lookup = { .detail = options->symbols,
			    .folders = options->debug_folders.items,
			    .folder_count = options->debug_folders.count,
			    .sysroot = options->sysroot },
	};
}

struct memory_query memory_query_of(const struct options *options)
{
	return (struct memory_query){
		.space = option_given(options, OPTION_SPACE) ? options->space : SPACE_COUNT,
		.older_than = options->older_than,
		.lists_objects = option_given(options, OPTION_OBJECTS),
		.shows_runtime_blocks = option_given(options, OPTION_NO_BUILTIN_SUPPRESSIONS),
		.suppression_files = options->suppressions,
	};
}

struct timeline_query timeline_query_of(const struct options *options)
{
	return (struct timeline_query){ option_given(options, OPTION_OF) ? options->of : COST_COUNT,
					options->step };
}

struct error *open_playback(const struct options *options, struct playback **playback)
{
	struct playback_input input = input_of(options);
	return playback_create(&input, playback);
}

struct error *open_analysis(const struct options *options, struct analysis **analysis)
{
	struct playback_input input = input_of(options);
	struct memory_query query = memory_query_of(options);
	return analysis_create(&input, &query, analysis);
}

enum cost chosen_cost(const struct options *options, const struct analysis *analysis)
{
	if (option_given(options, OPTION_OF))
		return options->of;
	bool about_memory = options->given &
			    (TAKES(SPACE) | TAKES(SUPPRESSIONS) | TAKES(NO_BUILTIN_SUPPRESSIONS));
	return analysis_offers(analysis, COST_CPU) && !about_memory ? COST_CPU : COST_LEAKED;
}

struct error *read_profile(const struct options *options, struct analysis **analysis,
			   struct profile **profile)
{
	TRY(open_analysis(options, analysis));
	return profile_read(*analysis, chosen_cost(options, *analysis), profile);
}
