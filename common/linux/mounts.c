#include "common/linux/mounts.h"

#include <poll.h>
#include <sys/sysmacros.h>

#include "common/base/text.h"

#define NAMES_MAX 4

/* Takes the next field of a line. A blank or a backslash in it is written as \ooo. */
static const char *field_take(struct arena *arena, char **line)
{
	const char *from = strsep(line, " \n");
	char *text = arena_alloc(arena, from ? strlen(from) + 1 : 1);

	for (char *to = text; from && *from; to++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
			from += 4;
		} else {
			*to = *from++;
		}
	}
	return text;
}

/* "ID PARENT MAJOR:MINOR ROOT POINT OPTIONS [TAG...] - TYPE ..." */
static void mount_add(struct mounts *mounts, char *line)
{
	struct mount *mount = ARRAY_PUSH(mounts->items, mounts->count);

	mount->id = strtoull(line, &line, 10);
	mount->parent = strtoull(line, &line, 10);

	unsigned int major = strtoul(line, &line, 10);

	mount->device = makedev(major, strtoul(line + (*line == ':'), &line, 10));
	line += *line == ' ';
	mount->root = field_take(&mounts->strings, &line);
	mount->point = field_take(&mounts->strings, &line);
	mount->writable = line && skip_prefix(line, "rw");
	line = line ? strstr(line, " - ") : NULL;
	if (line)
		line += strlen(" - ");
	mount->type = field_take(&mounts->strings, &line);
}

void mounts_update(struct mounts *mounts, pid_t pid)
{
	AUTO(free) char *line = NULL;

	if (mounts->file && poll(&(struct pollfd){ fileno(mounts->file), POLLPRI, 0 }, 1, 0) == 0)
		return;
	AUTO(free) char *path = pid ? xprintf("/proc/%d/mountinfo", pid) : NULL;

	/* An open file goes on showing the old root after a pivot_root(). */
	mounts_free(mounts);
	mounts->file = fopen(path ? path : "/proc/self/mountinfo", "re");
	for (size_t size = 0; mounts->file && getline(&line, &size, mounts->file) > 0;)
		mount_add(mounts, line);
}

void mounts_free(struct mounts *mounts)
{
	if (mounts->file)
		fclose(mounts->file);
	arena_free(&mounts->strings);
	free(mounts->items);
	*mounts = (struct mounts){ 0 };
}

const struct mount *mounts_find(const struct mounts *mounts, const char *path)
{
	const struct mount *found = NULL;

	/* As a lookup goes: into the first mount on its way, which hides those further on. */
	for (size_t depth = 0; depth < mounts->count; depth++) {
		const struct mount *next = NULL;

		for (const struct mount *at = mounts->items; at < mounts->items + mounts->count;
		     at++)
			if (at != found && (!found || at->parent == found->id) &&
			    path_is_under(path, at->point) &&
			    (!next || strlen(at->point) < strlen(next->point)))
				next = at;
		if (!next)
			break;
		found = next;
	}
	return found;
}

void mounts_add_names(struct mounts *ours, dev_t device, const char *fs_path, struct buf *names)
{
	bool is_foreign = false;
	size_t count = 0;

	mounts_update(ours, 0);
	for (size_t i = 0; i < ours->count && count < NAMES_MAX; i++) {
		const struct mount *mount = &ours->items[i];

		if (mount->device != device || !path_is_under(fs_path, mount->root))
			continue;
		const char *below = fs_path + strlen(mount->root);

		path_join(names, mount->point, below + (*below == '/'));
		buf_add_char(names, '\0');
		is_foreign |= streq(mount->type, "overlay");
		count++;
	}
	/* A container's root, or a file system that only a sandbox has: its top is "/" there. */
	if (!count || is_foreign)
		strlist_add(names, fs_path);
}
