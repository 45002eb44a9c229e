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

#define SYSTEM_BPFFS "/sys/fs/bpf"
#define COMPLETE_MARK "map_board" /* pinned last, removed first */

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

int pins_create(struct pins *pins)
{
	int err;

	if (is_bpffs(SYSTEM_BPFFS) && mkdir(pins->system_dir, 0700) == 0) {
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

void pins_remove_links(struct pins *pins, bool own)
{
	AUTO(free) char *ours = xprintf("link_%u_", pins->generation);

	if (pins->dir)
		remove_named(pins, own ? ours : "link_", own ? NULL : ours);
}

int pins_put_map(const struct pins *pins, const char *name, int fd)
{
	AUTO(free) char *path = xprintf("%s/map_%s", pins->dir, name);

	return bpf_obj_pin(fd, path);
}

int pins_get_map(const struct pins *pins, const char *name)
{
	AUTO(free) char *path = xprintf("%s/map_%s", pins->dir, name);

	return bpf_obj_get(path);
}

static char *held_path(const struct pins *pins, const struct held *link)
{
	return xprintf("%s/link_%u_%u", pins->dir, pins->generation, link->serial);
}

struct held held_new(struct pins *pins, int link_fd)
{
	struct held link = { .fd = link_fd, .serial = ++pins->serial };

	held_pin(pins, &link);
	return link;
}

void held_pin(const struct pins *pins, struct held *link)
{
	if (!pins->dir || link->fd < 0)
		return;
	AUTO(free) char *path = held_path(pins, link);

	if (bpf_obj_pin(link->fd, path) == 0)
		close(MOVE_FD(link->fd));
}

void held_unpin(const struct pins *pins, struct held *link)
{
	if (!pins->dir || link->fd >= 0)
		return;
	AUTO(free) char *path = held_path(pins, link);

	link->fd = bpf_obj_get(path);
	unlink(path);
}

/* The kernel drops an unlinked pin some time later, but the last descriptor at once. */
void held_detach(const struct pins *pins, struct held *link)
{
	held_unpin(pins, link);
	if (link->fd < 0)
		return;
	bpf_link_detach(link->fd);
	close(MOVE_FD(link->fd));
}
