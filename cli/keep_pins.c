/*
 * For the upgrade from 0.1.0. Under that release's unit the gates are pinned in STATE/bpf, a file
 * system that only the collector's mount namespace has, so they would open when it stops. Our unit
 * runs this with the collector's pid just before a stop, to mount that file system for the whole
 * host. It runs this without a pid after a stop, to take the mount away once it holds no gate: a
 * collector would otherwise look there, and miss the pins that have since been made in /sys/fs/bpf.
 */
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "cli/command.h"

static int namespace_enter(const char *pid)
{
	AUTO(free) char *path = xprintf("/proc/%s/ns/mnt", pid);
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || setns(fd, CLONE_NEWNS) ? -errno : 0;
}

static bool is_bpf_mount(const char *folder)
{
	struct statfs status;

	return !statfs(folder, &status) && status.f_type == BPF_FS_MAGIC;
}

static int mount_adopt(const char *folder, const char *pid)
{
	AUTO(close) int copy = -1;
	/* A mount can be copied only from inside its namespace. */
	int ret = namespace_enter(pid);

	if (ret || !is_bpf_mount(folder))
		return ret;
	copy = open_tree(AT_FDCWD, folder, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	if (copy < 0 || namespace_enter("1") ||
	    move_mount(copy, "", AT_FDCWD, folder, MOVE_MOUNT_F_EMPTY_PATH))
		return -errno;
	return 0;
}

static int mount_release_if_unused(const char *folder)
{
	AUTO(free) char *maps = xprintf("%s/map_*", folder);
	glob_t found;
	int outcome = glob(maps, GLOB_ERR, NULL, &found);

	globfree(&found);
	if (outcome != GLOB_NOMATCH)
		return 0;
	return umount2(folder, MNT_DETACH) || rmdir(folder) ? -errno : 0;
}

static int keep_pins_run(const struct cli *cli)
{
	AUTO(free) char *folder = xprintf("%s/bpf", cli->state);
	/* systemd gives even a privileged command a namespace of its own. */
	int ret = namespace_enter("1");

	if (!ret && cli->arg_count && !is_bpf_mount(folder))
		ret = mount_adopt(folder, cli->args[0]);
	else if (!ret && !cli->arg_count && is_bpf_mount(folder))
		ret = mount_release_if_unused(folder);
	if (ret)
		log_line("cannot look after the gates' pins in %s: %s", folder, strerror(-ret));
	return ret ? EXIT_FAILURE : EXIT_SUCCESS;
}

COMMAND(keep_pins) = {
	.name = "keep-pins",
	.group = GROUP_HIDDEN,
	.operands = "[PID]",
	.max_args = 1,
	.summary = "make the pinned gates of that collector outlast its mount namespace",
	.run = keep_pins_run,
};
