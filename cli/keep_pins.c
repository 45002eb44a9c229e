/*
 * For the upgrade from 0.1.0. Under that release's unit the gates are pinned in a file system that
 * only the collector's mount namespace has, so they would open when it stops. Our unit runs this
 * just before it stops a collector. It mounts that file system at the same place for the whole
 * host, where the next collector finds it, and removes it after the last sandbox.
 */
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "cli/command.h"
#include "common/base/file.h"

static int mount_adopt(const char *pid, const char *folder)
{
	AUTO(free) char *path = xprintf("/proc/%s/ns/mnt", pid);
	/* Not our own: systemd gives even a privileged command a namespace of its own. */
	AUTO(close) int hosts = open("/proc/1/ns/mnt", O_RDONLY | O_CLOEXEC);
	AUTO(close) int theirs = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(close) int copy = -1;

	/* A mount can be copied only from inside its namespace. */
	if (hosts < 0 || theirs < 0 || setns(theirs, CLONE_NEWNS))
		return -errno;
	copy = open_tree(AT_FDCWD, folder, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (copy < 0 || setns(hosts, CLONE_NEWNS) ||
	    move_mount(copy, "", AT_FDCWD, folder, MOVE_MOUNT_F_EMPTY_PATH))
		return -errno;
	return 0;
}

static int keep_pins_run(const struct cli *cli)
{
	AUTO(fclose) FILE *mounts = NULL;
	AUTO(free) char *path = NULL;

	/* systemd gives no pid if the collector has ended by itself. */
	if (!cli->arg_count)
		return EXIT_SUCCESS;
	path = xprintf("/proc/%s/mounts", cli->args[0]);
	mounts = fopen(path, "re");
	for (const struct mntent *row; mounts && (row = getmntent(mounts));) {
		struct statfs here;
		int ret;

		if (!streq(row->mnt_type, "bpf") || skip_prefix(row->mnt_dir, "/sys/") ||
		    statfs(row->mnt_dir, &here) || here.f_type == BPF_FS_MAGIC)
			continue;
		ret = mount_adopt(cli->args[0], row->mnt_dir);
		if (ret) {
			log_line("cannot keep the gates in %s: %s", row->mnt_dir, strerror(-ret));
			return EXIT_FAILURE;
		}
	}
	return EXIT_SUCCESS;
}

COMMAND(keep_pins) = {
	.name = "keep-pins",
	.group = GROUP_HIDDEN,
	.operands = "[PID]",
	.max_args = 1,
	.summary = "make the pinned gates of that collector outlast its mount namespace",
	.run = keep_pins_run,
};
