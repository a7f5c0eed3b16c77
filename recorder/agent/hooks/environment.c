#include "recorder/agent/hooks/environment.h"

#include "recorder/agent/engine/number_text.h"

char environment_entry[];

const char *environment_value(char *const *environment, const char *name)
{
	size_t length = strlen(name);
	for (; environment && *environment; environment++) {
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			return *environment + length + 1;
	}
	return NULL;
}

bool environment_read_settings(char *const *environment, struct preload_settings *settings)
{
	const char *text = environment_value(environment, PRELOAD_VARIABLE);
	if (!text || strlen(text) + sizeof(PRELOAD_VARIABLE "=") > sizeof(environment_entry))
		return false;
	stpcpy(stpcpy(environment_entry, PRELOAD_VARIABLE "="), text);
	uint64_t values[PRELOAD_SETTING_COUNT];
	for (size_t index = 0; index < PRELOAD_SETTING_COUNT; index++) {
		if (!read_hexadecimal(&text, ',', &values[index]))
			return false;
	}
	memcpy(settings, values, sizeof(values));
	return settings->version == PRELOAD_VERSION;
}
