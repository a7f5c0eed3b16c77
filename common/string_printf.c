#include "common/string_printf.h"

char *string_printf(const char *format, ...)
{
	return FORMATTED(format);
}
