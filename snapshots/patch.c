#include "snapshots/patch.h"

#include <fcntl.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "snapshots/access.h"
#include "snapshots/fd_path.h"
#include "snapshots/user.h"

#define NOBODY 65534
#define DIFF_SECONDS 20

static int saved_read(struct objects *objects, const struct entry *entry, struct buf *out)
{
	struct pieces pieces = pieces_of(entry);
	const struct object_id *id = pieces_next(&pieces);

	if (id)
		return objects_get(objects, id, out);
	/* A file without pieces is all zeros, and one is enough to show that it is no text. */
	if (entry->size)
		buf_add_char(out, '\0');
	return 0;
}

static int present_read(int workspace_fd, const char *path, struct buf *out)
{
	AUTO(close) int fd = open_beneath(workspace_fd, path, O_PATH);
	struct stat status;

	if (fd < 0)
		return fd;
	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		return -ESTALE;
	return file_read(AT_FDCWD, fd_path(fd).text, PATCH_FILE_MAX, out);
}

static int memory_file(const struct buf *content)
{
	AUTO(close) int fd = memfd_create("patch", 0);

	return fd < 0 || fd_write_all(fd, content->data, content->len) ? -1 : MOVE_FD(fd);
}

/* A name with a line break in it must not pass for lines of the patch. */
static char *label_of(const char *side, const char *path, const struct entry *entry)
{
	struct buf label = { 0 };

	if (!entry)
		return xstrdup("--label=/dev/null");
	buf_printf(&label, "--label=%s/", side);
	text_add_visible(&label, path, strlen(path));
	return buf_take(&label);
}

/* It reads what a sandbox wrote, so it runs as nobody, with nothing but the two texts. */
static bool diff_run(const struct buf texts[2], char *const labels[2], struct buf *out)
{
	PAUSE_USER;
	AUTO(close) int before = memory_file(&texts[0]), after = memory_file(&texts[1]);
	AUTO(close) int result = memory_file(&(struct buf){ 0 });
	struct fd_path first = fd_path(before), second = fd_path(after);
	char *const argv[] = { "diff",	  "-u",	      "-a",	   labels[0],
			       labels[1], first.text, second.text, NULL };
	char *const environment[] = { "LC_ALL=C", NULL };
	pid_t pid = before < 0 || after < 0 || result < 0 ? -1 : fork();
	int status;

	if (!pid) {
		alarm(DIFF_SECONDS);
		if (dup2(result, STDOUT_FILENO) >= 0 && !setgroups(0, NULL) && !setgid(NOBODY) &&
		    !setuid(NOBODY))
			execvpe(argv[0], argv, environment);
		_exit(2);
	}
	return pid > 0 && waitpid(pid, &status, 0) == pid && WIFEXITED(status) &&
	       WEXITSTATUS(status) < 2 &&
	       !file_read(AT_FDCWD, fd_path(result).text, 8 * PATCH_FILE_MAX, out);
}

const char *patch_make(struct objects *objects, int workspace_fd, const char *path,
		       const struct entry *then, const struct entry *now, struct buf *out)
{
	const struct entry *sides[2] = { entry_is_folder(then) ? NULL : then,
					 entry_is_folder(now) ? NULL : now };
	AUTO(free) char *old_label = label_of("a", path, sides[0]);
	AUTO(free) char *new_label = label_of("b", path, sides[1]);
	struct buf texts[2] = { 0 };
	const char *why = NULL;

	for (size_t i = 0; !why && i < ARRAY_SIZE(sides); i++) {
		const struct entry *side = sides[i];
		int ret = 0;

		if (!side || side->type == ENTRY_PIPE)
			continue;
		if (side->size > PATCH_FILE_MAX)
			why = "larger than 1 MiB";
		else if (side->flags & ENTRY_UNSAVED)
			why = "not saved";
		else if (side->type == ENTRY_LINK)
			buf_printf(&texts[i], "%.*s\n", (int)side->content_len, side->content);
		else if (side == then)
			ret = saved_read(objects, side, &texts[i]);
		else
			ret = present_read(workspace_fd, path, &texts[i]);
		if (ret)
			why = cipher_problem(ret);
		else if (strlen(buf_str(&texts[i])) != texts[i].len)
			why = "binary";
	}
	if (!why && texts[0].len == texts[1].len && streq(buf_str(&texts[0]), buf_str(&texts[1])))
		why = "no lines differ";
	if (!why && !diff_run(texts, (char *const[]){ old_label, new_label }, out))
		why = "the diff program is missing or failed";
	buf_free(&texts[0]);
	buf_free(&texts[1]);
	return why;
}
