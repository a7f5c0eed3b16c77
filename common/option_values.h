/* The kinds of value that options take. Each comment gives the type of the member to fill. */
#pragma once

#include "common/option_parser.h"

option_reader read_text; /* const char * */
option_reader read_file_name; /* const char *; not empty */
option_reader read_another_text; /* VECTOR(const char *) */
option_reader read_folder; /* const char *; the folder must exist */
option_reader read_another_path; /* VECTOR(const char *); the path must exist */
option_reader read_duration; /* uint64_t, within the row's `least` and `most` */
option_reader read_size; /* uint64_t, within the row's `least` and `most` */
option_reader read_positive; /* uint64_t */
option_reader read_address; /* uint64_t */
option_reader read_factor; /* double */
option_reader read_choice; /* unsigned: the index of the choice */
option_reader read_choices; /* unsigned: a bit for each index; with commas, or repeated */
option_reader read_ids; /* VECTOR(uint32_t); with commas, or repeated */

/* Spaces and newlines part the items of a list too, for --pid "$(pgrep name)". */
#define LIST_SEPARATORS ", \n"

/* Calls `read_item` for each item of a list. */
MUST_CHECK struct error *read_each(const struct option_row *row, const char *text, void *member,
				   option_reader *read_item);
