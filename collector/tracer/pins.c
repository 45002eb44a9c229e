#include "collector/tracer/pins.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "common/base/text.h"

#define COMPLETE_MARK "map_board" /* shared_state, which is pinned last and removed first */

static bool is_bpffs(const char *path)
{
	struct statfs fs;

	return statfs(path, &fs) == 0 && fs.f_type == BPF_FS_MAGIC;
}

void pins_init(struct pins *pins, const char *state)
{
	AUTO(free) char *real = realpath(state, NULL);
	const char *name = real ? real : state;

	pins->own_dir = xprintf("%s/bpf", name);
	pins->system_dir =
		xprintf(SYSTEM_BPFFS "/cgwarden-%016" PRIx64, hash_bytes(name, strlen(name), 0));
	if (is_bpffs(pins->own_dir))
		pins->dir = pins->own_dir;
	else if (is_bpffs(pins->system_dir))
		pins->dir = pins->system_dir;
}

void pins_free(struct pins *pins)
{
	free(pins->own_dir);
	free(pins->system_dir);
}

int pins_check_lasting(const struct pins *pins, struct error *err)
{
	struct stat ours, first;

	/* That is how a service manager protects it, and it drops our own mounts when we stop. */
	if (is_bpffs(SYSTEM_BPFFS) && access(SYSTEM_BPFFS, W_OK) < 0 && errno == EROFS)
		return error_set(
			err, -EROFS,
			SYSTEM_BPFFS
			" is read-only here, so the gates would open whenever the collector stops: make it writable (in a systemd unit, ProtectKernelTunables=no and ReadWritePaths=" SYSTEM_BPFFS
			")");
	if (!is_bpffs(SYSTEM_BPFFS) && !stat("/proc/self/ns/mnt", &ours) &&
	    !stat("/proc/1/ns/mnt", &first) && ours.st_ino != first.st_ino)
		log_line(
			"the gates are pinned in %s and last only as long as this mount namespace: mount the host's bpf file system on " SYSTEM_BPFFS,
			pins->own_dir);
	return 0;
}

int pins_create(struct pins *pins)
{
	int err;

	if (is_bpffs(SYSTEM_BPFFS)) {
		if (mkdir(pins->system_dir, 0700) < 0)
			return -errno;
		pins->dir = pins->system_dir;
		return 0;
	}
	if (mkdir(pins->own_dir, 0700) < 0 && errno != EEXIST)
		return -errno;
	if (mount("bpf", pins->own_dir, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0) {
		err = -errno;
		rmdir(pins->own_dir);
		return err;
	}
	pins->dir = pins->own_dir;
	return 0;
}

static void remove_named(const struct pins *pins, const char *prefix, const char *except)
{
	DIR *dir = opendir(pins->dir);

	if (!dir)
		return;
	for (struct dirent *entry; (entry = readdir(dir));)
		if (skip_prefix(entry->d_name, prefix) &&
		    !(except && skip_prefix(entry->d_name, except)))
			unlinkat(dirfd(dir), entry->d_name, 0);
	closedir(dir);
}

void pins_remove(struct pins *pins)
{
	if (!pins->dir)
		return;
	remove_named(pins, COMPLETE_MARK, NULL);
	remove_named(pins, "link_", NULL);
	remove_named(pins, "map_", NULL);
	if (pins->dir == pins->own_dir)
		umount2(pins->dir, MNT_DETACH);
	rmdir(pins->dir);
	pins->dir = NULL;
}

void pins_remove_old_links(const struct pins *pins)
{
	AUTO(free) char *ours = xprintf("link_%u_", pins->generation);

	remove_named(pins, "link_", ours);
}

const char *pins_map_name(const char *name)
{
	static const char *const pinned_as[][2] = {
		{ "shared_state", "board" },
		{ "wakeups", "bell" },
		{ "restart_works", "nudges" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pinned_as); i++)
		if (streq(name, pinned_as[i][0]))
			return pinned_as[i][1];
	return name;
}

bool pins_map_is_required(const char *name)
{
	static const char *const added[] = { "connections", "releases", "socket_counts",
					     "admissions", NULL };

	return word_index(name, added) < 0;
}

static char *map_path(const struct pins *pins, const char *name)
{
	return xprintf("%s/map_%s", pins->dir, pins_map_name(name));
}

int pins_put_map(const struct pins *pins, const char *name, int fd)
{
	AUTO(free) char *path = map_path(pins, name);

	return bpf_obj_pin(fd, path);
}

int pins_get_map(const struct pins *pins, const char *name)
{
	AUTO(free) char *path = map_path(pins, name);

	return bpf_obj_get(path);
}

static char *link_path(const struct pins *pins, const struct pinned_link *link)
{
	return xprintf("%s/link_%u_%u", pins->dir, pins->generation, link->serial);
}

/* By name, which takes no descriptor: a start may have failed for lack of those. */
void pins_remove_own_links(const struct pins *pins)
{
	for (struct pinned_link link = { .serial = 1 }; link.serial <= pins->serial;
	     link.serial++) {
		AUTO(free) char *path = link_path(pins, &link);

		unlink(path);
	}
}

struct pinned_link link_new(struct pins *pins, int link_fd)
{
	struct pinned_link link = { .fd = link_fd, .serial = ++pins->serial };

	link_pin(pins, &link);
	return link;
}

void link_pin(const struct pins *pins, struct pinned_link *link)
{
	if (!pins->dir || link->fd < 0)
		return;
	AUTO(free) char *path = link_path(pins, link);

	if (bpf_obj_pin(link->fd, path) == 0)
		close(MOVE_FD(link->fd));
}

void link_unpin(const struct pins *pins, struct pinned_link *link)
{
	if (!pins->dir || link->fd >= 0)
		return;
	AUTO(free) char *path = link_path(pins, link);

	link->fd = bpf_obj_get(path);
	unlink(path);
}

/* The kernel drops an unlinked pin some time later, but the last descriptor at once. */
void link_detach(const struct pins *pins, struct pinned_link *link)
{
	link_unpin(pins, link);
	if (link->fd < 0)
		return;
	bpf_link_detach(link->fd);
	close(MOVE_FD(link->fd));
}
