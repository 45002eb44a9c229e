#include "collector/sandboxes/quarantine.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "journal/block.h"

#define QUARANTINE_FOLDER "quarantine"
#define NOTE_MAX 1024 /* bytes of the file, which says which sandbox was stopped and why */

/* NULL for a sandbox that is no container. A digest names the file, since a pod's name is long. */
static char *quarantine_path(const struct sandbox *sandbox)
{
	const struct sandbox_info *info = sandbox->info;
	AUTO(buf_free) struct buf key = { 0 }, path = { 0 };
	uint8_t digest[HASH_SIZE];

	if (!info->container.id)
		return NULL;
	if (info->container.pod)
		buf_printf(&key, "pod %s/%s", info->container.namespace ?: "", info->container.pod);
	else
		buf_printf(&key, "container %s", info->container.id);
	sha256(key.data, key.len, digest);
	buf_printf(&path, "%s/" QUARANTINE_FOLDER "/", sandbox->all->options->state);
	buf_add_hex(&path, digest, sizeof(digest));
	return xstrdup(path.data);
}

/* It is not synced, because the loop never waits for the disk. */
static int note_write(const struct sandbox *sandbox, const char *path)
{
	AUTO(free) char *folder = xprintf("%s/" QUARANTINE_FOLDER, sandbox->all->options->state);
	AUTO(free)
	char *note = xprintf("as sandbox %s it was %s", sandbox->info->id,
			     sandbox->why ?: state_names[sandbox->state]);
	AUTO(close) int fd = -1;
	int ret = dir_make(folder, 0700);

	if (ret)
		return ret;
	/* The first cause stays, however often the container is restarted. */
	fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd < 0)
		return errno == EEXIST ? 0 : -errno;
	return fd_write_all(fd, note, MIN(strlen(note), NOTE_MAX));
}

static void quarantine_begin(const struct sandbox *sandbox)
{
	AUTO(free) char *path = quarantine_path(sandbox), *reason = NULL;
	int ret = path && sandbox->traits.quarantine ? note_write(sandbox, path) : 0;

	if (!ret)
		return;
	reason = xprintf("a restart may end this container's quarantine: cannot write %s: %s", path,
			 strerror(-ret));
	recorder_gap(sandbox->all->recorder, sandbox->info, reason);
}

void quarantine_lift(const struct sandbox *sandbox)
{
	AUTO(free) char *path = quarantine_path(sandbox);

	if (path && unlink(path) && errno != ENOENT)
		log_line("%s will be suspended again if it is restarted: cannot remove %s: %s",
			 sandbox->info->name, path, strerror(errno));
}

void quarantine_update(const struct sandbox *sandbox, enum sandbox_state before,
		       const struct event *cause)
{
	/* A person's kill, or a shutdown's, changes nothing: it may be meant as a plain stop. */
	if (sandbox->state == STATE_KILLED && cause->op == OP_KILL)
		return;
	if (sandbox->state == STATE_SUSPENDED || sandbox->state == STATE_KILLED)
		quarantine_begin(sandbox);
	else if (before == STATE_SUSPENDED)
		quarantine_lift(sandbox);
}

char *quarantine_reason(const struct sandbox *sandbox)
{
	AUTO(free) char *path = quarantine_path(sandbox);
	AUTO(buf_free) struct buf note = { 0 };
	struct stat file;

	if (!path || !sandbox->traits.quarantine || !sandbox->traits.enforcing ||
	    sandbox->state >= STATE_SUSPENDED || stat(path, &file))
		return NULL;
	/* A new collector also asks about a pod's containers that ran before the quarantine. */
	if (sandbox->inherited &&
	    sandbox->started < file.st_mtim.tv_sec * NS_PER_SEC + file.st_mtim.tv_nsec)
		return NULL;
	/* After a crash or on a full disk the file may be empty, and counts all the same. */
	file_read(AT_FDCWD, path, NOTE_MAX, &note);
	return xprintf("its %s is in quarantine%s%s",
		       sandbox->info->container.pod ? "pod" : "container", note.len ? ": " : "",
		       buf_str(&note));
}
