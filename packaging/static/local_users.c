/*
 * For any source of users but the files in /etc, a static program loads one of the host's NSS
 * modules, and the host's glibc with it. It crashes if that is another release than its own.
 */
#include <nss.h>

__attribute__((constructor)) static void use_only_files(void)
{
	__nss_configure_lookup("passwd", "files");
	__nss_configure_lookup("group", "files");
	__nss_configure_lookup("initgroups", "files");
}
