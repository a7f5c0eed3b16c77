#include "common/sudo.h"

#include <errno.h>

#include "common/units.h"

static bool read_id(const char *variable, uint64_t *id)
{
	struct error *error AUTO_ERROR = parse_count(getenv(variable) ?: "", 0, UINT32_MAX - 1, id);
	return !error;
}

bool find_sudo_caller(uid_t *uid, gid_t *gid)
{
	uint64_t user;
	uint64_t group;
	if (getuid() != 0 || !read_id("SUDO_UID", &user) || !read_id("SUDO_GID", &group))
		return false;
	*uid = user;
	*gid = group;
	return true;
}

void give_to_sudo_caller(int descriptor)
{
	/*
	 * Some file systems have no owners. The file is of use all the same, so a failure is
	 * ignored.
	 */
	uid_t uid;
	gid_t gid;
	if (find_sudo_caller(&uid, &gid) && fchown(descriptor, uid, gid) != 0)
		errno = 0;
}

bool user_is_trusted(uid_t user)
{
	uid_t caller;
	gid_t group;
	return user == 0 || user == geteuid() ||
	       (find_sudo_caller(&caller, &group) && user == caller);
}
