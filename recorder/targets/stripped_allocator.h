/*
 * Recognises an allocator that is linked into a binary without its symbols, as in most released
 * Rust programs that bring their own. Neither patches nor uprobes can find its functions, but its
 * messages are still among the binary's constants.
 */
#pragma once

#include "recorder/pipeline/pipeline.h"
#include "recorder/targets/binary.h"

/* Warns if the binary has one. Only the first call for a binary does anything. */
MUST_CHECK struct error *stripped_allocator_warn(struct binary *binary, struct pipeline *pipeline);
