#include "collector/host.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/openat2.h>
#include <mntent.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/text.h"
#include "common/linux/cgroup.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define RESOLV_CONF_LINES 64
#define SMALL_FILE_MAX (1 << 20)

const char *host_boot_id(void)
{
	static struct buf id;

	if (!id.len && !file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &id))
		buf_truncate(&id, strcspn(buf_str(&id), "\n"));
	return buf_str(&id);
}

void host_user_name(uid_t uid, struct buf *name)
{
	AUTO(fclose) FILE *file = fopen("/etc/passwd", "re");

	for (const struct passwd *row; file && (row = fgetpwent(file));) {
		if (row->pw_uid == uid) {
			buf_add_str(name, row->pw_name);
			return;
		}
	}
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

static bool mount_is_local(pid_t pid, uint64_t mount_id)
{
	static const char *const local[] = { "ext4",   "xfs",	   "btrfs",   "zfs",
					     "f2fs",   "tmpfs",	   "overlay", "erofs",
					     "rootfs", "squashfs", NULL };
	AUTO(free) char *path = xprintf("/proc/%d/mountinfo", pid);
	AUTO(free) char *line = mount_line(path, mount_id);
	const char *tail = line ? strstr(line, " - ") : NULL;
	char type[16];

	return tail && sscanf(tail, " - %15s", type) == 1 && word_index(type, local) >= 0;
}

/* Only a plain file on a local file system, and only if the lookup needs no I/O. */
static FILE *process_file_open(pid_t pid, const char *name)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_CACHED };
	AUTO(free) char *root_path = xprintf("/proc/%d/root", pid), *again = NULL;
	AUTO(close) int root = open(root_path, O_PATH | O_CLOEXEC);
	AUTO(close) int found = (int)syscall(SYS_openat2, root, name, &how, sizeof(how));
	struct statx info;
	int fd;

	if (found < 0 ||
	    statx(found, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_MNT_ID,
		  &info) ||
	    !S_ISREG(info.stx_mode) || !mount_is_local(pid, info.stx_mnt_id))
		return NULL;
	again = xprintf("/proc/self/fd/%d", found);
	fd = open(again, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return fd < 0 ? NULL : fdopen(fd, "r");
}

void process_resolvers(struct buf *out, const char *key, pid_t pid)
{
	AUTO(fclose)
	FILE *file = pid ? process_file_open(pid, RESOLV_CONF) : fopen(RESOLV_CONF, "re");
	char line[256], address[64];

	json_open_array(out, key);
	for (int i = 0; file && i < RESOLV_CONF_LINES && fgets(line, sizeof(line), file); i++)
		if (sscanf(line, " nameserver %63[0-9a-fA-F.:]", address) == 1)
			json_str(out, NULL, address);
	json_close_array(out);
}

int64_t process_status(pid_t pid, const char *key)
{
	AUTO(free) char *path = xprintf("/proc/%d/status", pid);
	AUTO(buf_free) struct buf status = { 0 };
	int ret = file_read(AT_FDCWD, path, SMALL_FILE_MAX, &status);

	return ret ? ret : keyed_value(buf_str(&status), key);
}

bool process_has_writable_cgroupfs(pid_t pid)
{
	AUTO(free) char *path = xprintf("/proc/%d/mounts", pid);
	AUTO(fclose) FILE *file = fopen(path, "re");

	for (const struct mntent *row; file && (row = getmntent(file));)
		if (streq(row->mnt_type, "cgroup2") && hasmntopt(row, "rw"))
			return true;
	return false;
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
