/* A pidfd, which becomes readable when its process ends, and what is known of that end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns -1 with errno set on failure. */
int exit_notice_open(uint32_t pid);

/* For a process that has ended. `exit_notice` is its pidfd, or -1. */
bool ask_for_exit_status(uint32_t pid, int exit_notice, uint32_t *status);
