/* The types of libbpf's that the recorder's headers point to. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct bpf_map;
struct bpf_object;
struct bpf_object_skeleton;
struct bpf_program;
