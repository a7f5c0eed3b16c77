/* Checks JSON against the grammar of RFC 8259, sharing no code with Reel's writer. */
#pragma once

/* Returns what follows the text's first value and its blanks, or NULL if that is malformed. */
const char *skip_json_value(const char *text);
