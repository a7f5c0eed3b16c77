/*
 * All that the agent may require of a C library. The agent is linked with this in place of the
 * build machine's, so it names no symbol version, and any further import is an error at link time.
 * What a library may lack is in hooks/optional_libc.h.
 */
char **environ;
char *program_invocation_name;

int getpagesize(void)
{
	return 0;
}

unsigned long pthread_self(void)
{
	return 0;
}

int *__errno_location(void)
{
	return 0;
}
