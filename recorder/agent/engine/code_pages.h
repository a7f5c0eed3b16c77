/*
 * The pages of code outside any module, such as a JIT's, that the recorder has been told of.
 * Threads share the set without a lock. It may forget a page, which then is reported again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

bool code_pages_have(uint64_t address);
void code_pages_add(uint64_t start, uint64_t end);
void code_pages_remove(uint64_t start, uint64_t end);
void code_pages_clear(void);
