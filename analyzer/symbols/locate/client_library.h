/* libdebuginfod. A static analyzer links packaging/static/client_library.c in place of this. */
#pragma once

/* Returns a handle for dlsym, or NULL. */
void *client_library_load(void);

/* What the user is told if it is NULL. */
extern const char client_library_advice[];
