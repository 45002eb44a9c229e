#include "snapshots/user.h"

#include <grp.h>

/* Credentials belong to the whole process, so their state does too. */
static struct {
	bool assumed;
	uid_t uid;
	gid_t gid;
} user;

int user_become(const struct workspace_access *access, struct error *err)
{
	AUTO(free) gid_t *groups = xresize(NULL, strlist_count(access->groups), sizeof(gid_t));
	size_t count = 0;

	STRLIST_EACH(group, access->groups)
		groups[count++] = strtoul(group, NULL, 10);
	user.uid = access->uid;
	user.gid = access->gid;
	if (setgroups(count, groups) || setegid(user.gid) || seteuid(user.uid))
		return error_set(err, -errno, "cannot act as the sandbox's user, uid %u: %s",
				 user.uid, strerror(errno));
	user.assumed = true;
	return 0;
}

void user_leave(void)
{
	if (user.assumed && (seteuid(getuid()) || setegid(getgid())))
		abort();
	user.assumed = false;
}

bool user_pause(void)
{
	bool paused = user.assumed;

	user_leave();
	return paused;
}

void user_resume_auto(const bool *paused)
{
	int saved = errno;

	if (!*paused)
		return;
	/* Going on as root is not an option. */
	if (setegid(user.gid) || seteuid(user.uid))
		abort();
	user.assumed = true;
	errno = saved;
}
