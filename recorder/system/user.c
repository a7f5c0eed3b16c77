#include "recorder/system/user.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "common/units.h"

static struct error *copy_account(struct user *user, const struct passwd *account)
{
	user->uid = account->pw_uid;
	user->gid = account->pw_gid;
	user->name = strdup(account->pw_name);
	user->home = strdup(account->pw_dir);
	TRY_MEMORY(user->name && user->home);
	int count = 1;
	do
		TRY(VECTOR_RESERVE(&user->groups, (size_t)count));
	while (getgrouplist(user->name, user->gid, user->groups.items, &count) < 0);
	user->groups.count = count;
	return NULL;
}

struct error *user_init(struct user *user, const char *name)
{
	uint64_t number = 0;
	struct error *not_a_number AUTO_ERROR = parse_count(name, 0, UINT32_MAX - 1, &number);
	const struct passwd *account = not_a_number ? getpwnam(name) : getpwuid(number);
	if (account)
		TRY(copy_account(user, account));
	else if (not_a_number)
		return error_create("there is no user '%s': give --user a login name or a uid",
				    name);
	else
		user->uid = user->gid = number;
	if (geteuid() != 0 && user->uid != geteuid())
		return error_create("cannot run the command as %s: --user needs root", name);
	return NULL;
}

void user_deinit(struct user *user)
{
	vector_deinit(&user->groups);
	free(user->name);
	free(user->home);
}

int user_become(const struct user *user)
{
	if (geteuid() == 0 && setgroups(user->groups.count, user->groups.items) != 0)
		return errno;
	if (setresgid(user->gid, user->gid, user->gid) != 0 ||
	    setresuid(user->uid, user->uid, user->uid) != 0)
		return errno;

	/* A recorder that was given capabilities instead of root would otherwise pass them on. */
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };
	if (syscall(SYS_capset, &header, none) != 0)
		return errno;
	if (user->name &&
	    (setenv("USER", user->name, true) != 0 || setenv("LOGNAME", user->name, true) != 0 ||
	     setenv("HOME", user->home, true) != 0))
		return errno;
	return 0;
}

bool has_capability(int capability)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	syscall(SYS_capget, &header, sets);
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool may_raise_priority(int resource)
{
	struct rlimit limit;
	return has_capability(CAP_SYS_NICE) || (getrlimit(resource, &limit) == 0 && limit.rlim_cur);
}
