/* The ways in which ELF files compress debug information. Each fills an empty buffer. */
#pragma once

#include "common/buffer.h"
#include "common/cursor.h"

/* A section flagged SHF_COMPRESSED: zlib or zstd. Debian 12's libelf and libdwarf lack zstd. */
MUST_CHECK struct error *decompress_section(struct cursor stored, struct buffer *contents);

/* A section named .zdebug_*. */
MUST_CHECK struct error *decompress_gnu_section(struct cursor stored, struct buffer *contents);

MUST_CHECK struct error *decompress_xz(struct cursor stored, struct buffer *contents);
