/* How reports list a trace's modules. */
#pragma once

#include "analyzer/emit/json.h"
#include "analyzer/models/modules.h"

/* Words such as "lines from ", which the path of the symbols' file completes. */
const char *module_row_source(const struct module_row *row);

/* The first `count` rows. */
void module_list_write_text(const struct catalog *catalog, const module_list *list, size_t count,
			    FILE *file);
void module_list_write_json(const struct catalog *catalog, const module_list *list, size_t count,
			    struct json *json);
