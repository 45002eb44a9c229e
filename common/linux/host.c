#include "common/linux/host.h"

#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "common/base/file.h"
#include "common/base/table.h"

const char *host_own_program(void)
{
	static char path[PATH_MAX];

	if (!*path && !realpath("/proc/self/exe", path))
		*path = '\0';
	return path;
}

const char *host_boot_id(void)
{
	static struct buf id;

	if (!id.len && !file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &id))
		buf_truncate(&id, strcspn(buf_str(&id), "\n"));
	return buf_str(&id);
}

const char *host_user(const char *passwd, uid_t uid)
{
	static struct table names;
	static struct stat read_as;
	const char *name = table_get(&names, KEY(uid));
	struct stat now;

	/* A container's users are seldom in the file, so it is read again only if it has changed.
	 */
	if (name || stat(passwd, &now) < 0 ||
	    (now.st_ino == read_as.st_ino && now.st_size == read_as.st_size &&
	     now.st_mtime == read_as.st_mtime))
		return name;
	AUTO(fclose) FILE *file = fopen(passwd, "re");

	if (file)
		read_as = now;
	for (const struct passwd *row; file && (row = fgetpwent(file));)
		if (!table_get(&names, KEY(row->pw_uid)))
			table_put(&names, KEY(row->pw_uid), xstrdup(row->pw_name));
	return table_get(&names, KEY(uid));
}

void host_user_name(uid_t uid, struct buf *name)
{
	const char *known = host_user(HOST_PASSWD, uid);

	if (known)
		buf_add_str(name, known);
	else
		buf_add_int(name, uid);
}

int host_group_id(const char *name, gid_t *gid)
{
	AUTO(fclose) FILE *file = fopen("/etc/group", "re");

	for (const struct group *row; file && (row = fgetgrent(file));) {
		if (streq(row->gr_name, name)) {
			*gid = row->gr_gid;
			return 0;
		}
	}
	return -ENOENT;
}

void host_notify(const char *message)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET");
	size_t len = path ? strlen(path) : 0;
	AUTO(close) int fd = -1;

	if (!len || len >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);
	if (*path == '@')
		*address.sun_path = '\0';
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd >= 0)
		sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address,
		       offsetof(struct sockaddr_un, sun_path) + len);
}
