#include "recorder/agent/own_status.h"

#include <fcntl.h>
#include <string.h>

#include "recorder/agent/machine.h"

static uint64_t *begin_field(struct status_field *fields, size_t count, const char *name)
{
	for (struct status_field *field = fields; field < fields + count; field++) {
		if (strcmp(field->name, name) == 0) {
			field->value = 0;
			return &field->value;
		}
	}
	return NULL;
}

void own_status_read(struct status_field *fields, size_t count)
{
	long file = SYSTEM_CALL(openat, AT_FDCWD, "/proc/thread-self/status", O_CLOEXEC);
	if (file < 0)
		return;
	char text[256] = { 0 };
	char name[16] = { 0 };
	size_t column = 0;
	uint64_t *value = NULL;
	for (long size; (size = SYSTEM_CALL(read, file, text, sizeof(text))) > 0;) {
		for (const char *at = text; at < text + size; at++) {
			if (column < sizeof(name)) {
				name[column] = *at == ':' ? '\0' : *at;
				value = *at == ':' ? begin_field(fields, count, name) : value;
			}
			if (value && *at >= '0' && *at <= '9')
				*value = *value * 10 + (*at - '0');
			column = *at == '\n' ? 0 : column + 1;
			value = column ? value : NULL;
		}
	}
	SYSTEM_CALL(close, file);
}
