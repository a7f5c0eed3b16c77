#include "analyzer/cli/command_line.h"

int main(int count, char **arguments)
{
	return command_line_run(count, arguments);
}
