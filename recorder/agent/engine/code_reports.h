/*
 * Tells the recorder what code is mapped where. Only the kernel knows a file's inode and true path,
 * also after a chdir or a deletion, so this comes from /proc.
 *
 * Each function returns false if the ring had no room for its report.
 */
#pragma once

#include "recorder/agent/engine/session.h"

/* All code that is mapped. It is called once, when a session starts. */
void code_report_all(struct writer *writer);

/* Whether code_report_all has covered the address. Such code is taken to stay. */
bool code_came_at_start(uint64_t address);

bool code_report_module(struct writer *writer, const struct code_module *module);

/* For an address in no module. If there is code, code_pages_have knows it afterwards. */
bool code_report_anonymous(struct writer *writer, uint64_t address);
