/* The report of `reel verify`. */
#pragma once

#include <stdio.h>

#include "analyzer/models/inventory.h"

void verify_report_write_text(const struct inventory *inventory, FILE *file);
void verify_report_write_json(const struct inventory *inventory, FILE *file);
