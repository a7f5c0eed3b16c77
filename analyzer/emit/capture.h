/* Collects what is written to a FILE, for text that must be worked on before it goes out. */
#pragma once

#include "common/buffer.h"

struct capture {
	FILE *file;
	char *text; /* once it has ended */
	size_t size;
	struct buffer buffer; /* private */
};

MUST_CHECK struct error *capture_begin(struct capture *capture);
MUST_CHECK struct error *capture_end(struct capture *capture);
void capture_deinit(struct capture *capture);
