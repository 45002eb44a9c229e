#include "cli/service_user.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "common/base/file.h"

#include "journal/folder.h"

/*
 * Neither Debian nor systemd hands these ids out. "nobody" would not do: other daemons run as it,
 * and each of them could then read the journal.
 */
#define SPARE_ID_FIRST 65520
#define SPARE_ID_LAST 65529

/* A new file takes the group of a folder that has the set-group-ID bit. */
static const struct shared_folder {
	const char *name;
	mode_t folder_mode, file_mode;
} shared_folders[] = {
	{ JOURNAL_FOLDER, S_ISGID | 0750, 0640 },
	{ "exporters", S_ISGID | 0770, 0664 },
};

int service_user_find(struct service_user *user, struct error *err)
{
	const struct passwd *row = getpwnam(SERVICE_USER);

	if (row && (!row->pw_uid || !row->pw_gid))
		return error_set(err, -EINVAL,
				 "the user " SERVICE_USER
				 " has root's uid or gid: give it its own");
	if (row) {
		*user = (struct service_user){ row->pw_uid, row->pw_gid, true };
		return 0;
	}
	for (uid_t id = SPARE_ID_FIRST; id <= SPARE_ID_LAST; id++) {
		if (!getpwuid(id) && !getgrgid(id)) {
			*user = (struct service_user){ id, id, false };
			return 0;
		}
	}
	return error_set(
		err, -ENOENT,
		"no user for the exporters and the console: run \"useradd --system --user-group " SERVICE_USER
		"\"");
}

char *service_user_describe(const struct service_user *user)
{
	if (user->named)
		return xprintf("the exporters and the console run as " SERVICE_USER " (uid %u)",
			       user->uid);
	return xprintf("the exporters and the console run as the unassigned uid %u, "
		       "because there is no user " SERVICE_USER,
		       user->uid);
}

bool service_user_in_reach(pid_t pid)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, pid };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	const uint32_t needed = CAP_TO_MASK(CAP_SETUID) | CAP_TO_MASK(CAP_SETGID);

	return !syscall(SYS_capget, &header, sets) && (sets[0].effective & needed) == needed;
}

int service_user_join_group(const struct service_user *user, struct error *err)
{
	int count = MAX(getgroups(0, NULL), 0);
	AUTO(free) gid_t *groups = xalloc((count + 1) * sizeof(*groups));

	groups[count] = user->gid;
	if (getgroups(count, groups) < 0 || setgroups(count + 1, groups))
		return error_set(err, -errno, "cannot join the group %u: %s", user->gid,
				 strerror(errno));
	return 0;
}

static bool is_shared(const struct stat *status, gid_t gid, mode_t mode)
{
	return status->st_gid == gid && (status->st_mode & ALLPERMS) == mode;
}

/* A file that cannot be shared is left as it is: the sink that needs it will name it. */
static void file_share(int folder_fd, const char *name, const struct shared_folder *folder,
		       gid_t gid)
{
	AUTO(close) int fd = -1;
	struct stat status;

	if (fstatat(folder_fd, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode) ||
	    is_shared(&status, gid, folder->file_mode))
		return;
	/* Where the service can write, it could have put a link to any other file under this name.
	 */
	fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    (folder->folder_mode & S_IWGRP && status.st_nlink != 1))
		return;
	if (!fchown(fd, -1, gid))
		fchmod(fd, folder->file_mode);
}

static int folder_share(const char *state, const struct shared_folder *folder, gid_t gid,
			struct error *err)
{
	AUTO(free) char *path = xprintf("%s/%s", state, folder->name);
	AUTO(closedir) DIR *dir = NULL;
	struct stat status;

	/* The service could not make its own folder. Only the collector may make the journal's. */
	if (folder->folder_mode & S_IWGRP)
		mkdir(path, 0700);
	dir = opendir(path);
	if (!dir || fstat(dirfd(dir), &status) ||
	    (!is_shared(&status, gid, folder->folder_mode) &&
	     (fchown(dirfd(dir), -1, gid) || fchmod(dirfd(dir), folder->folder_mode))))
		return error_set(err, -errno, "cannot share %s with the service's group: %s", path,
				 strerror(errno));
	for (const struct dirent *entry; (entry = readdir(dir));)
		file_share(dirfd(dir), entry->d_name, folder, gid);
	return 0;
}

int service_user_share(const struct service_user *user, const char *state, struct error *err)
{
	struct stat status;
	int failure = 0;

	/* The collector makes it so, and each thing inside has a mode of its own that guards it. */
	if (!stat(state, &status) && !(status.st_mode & S_IXOTH) &&
	    !chmod(state, (status.st_mode & ALLPERMS) | S_IXOTH))
		log_line(
			"%s can now be entered, but not listed, by all users: the service needs that",
			state);
	for (size_t i = 0; i < ARRAY_SIZE(shared_folders); i++) {
		int ret = folder_share(state, &shared_folders[i], user->gid, err);

		if (ret)
			failure = ret;
	}
	return failure;
}

/* These need CAP_SETPCAP. Without it, no_new_privs alone keeps an exec from giving any back. */
static void capabilities_forbid(void)
{
	prctl(PR_SET_SECUREBITS, SECBIT_NOROOT | SECBIT_NOROOT_LOCKED);
	for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0;)
		capability++;
}

int capabilities_drop(struct error *err)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	capabilities_forbid();
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || syscall(SYS_capset, &header, none))
		return error_set(err, -errno, "cannot drop capabilities: %s", strerror(errno));
	return 0;
}

int service_user_become(const struct service_user *user, struct error *err)
{
	/* First, because the change of user takes CAP_SETPCAP away. */
	capabilities_forbid();
	if ((user->named ? initgroups(SERVICE_USER, user->gid) : setgroups(0, NULL)) ||
	    setresgid(user->gid, user->gid, user->gid) ||
	    setresuid(user->uid, user->uid, user->uid))
		return error_set(err, -errno, "cannot become the user %u: %s", user->uid,
				 strerror(errno));
	/* Our memory holds the sinks' secrets, which another process of this user must not read. */
	prctl(PR_SET_DUMPABLE, 0);
	return capabilities_drop(err);
}
