/* Undoes the compression of debug sections. Each function fills an empty buffer. */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"

/* For SHF_COMPRESSED: zlib or zstd. Debian 12's libelf and libdwarf cannot do zstd. */
MUST_CHECK struct error *decompress_section(struct cursor stored, struct buffer *contents);

/* For GNU's older scheme, whose sections are named .zdebug_*. */
MUST_CHECK struct error *decompress_gnu_section(struct cursor stored, struct buffer *contents);

MUST_CHECK struct error *decompress_xz(struct cursor stored, struct buffer *contents);
