#include "rules/sigma/audit.h"

#include "common/base/text.h"

#define LIST(text)                 \
	{                          \
		text, sizeof(text) \
	}
#define OPENS "open\0openat\0openat2"
#define CHMODS "chmod\0fchmod\0fchmodat"
#define TRUNCATES "truncate\0ftruncate"
#define LINKS "link\0linkat"
#define SYMLINKS "symlink\0symlinkat"
#define MKNODS "mknod\0mknodat"

struct strlist audit_types(enum view view)
{
	if (view == VIEW_EXEC)
		return (struct strlist)LIST("SYSCALL\0EXECVE");
	if (BIT(view) & VIEWS_FILE)
		return (struct strlist)LIST("SYSCALL\0PATH");
	return (struct strlist)LIST("SYSCALL");
}

struct strlist audit_calls(enum view view, const char *change)
{
	static const struct strlist by_view[VIEW_COUNT] = {
		[VIEW_EXEC] = LIST("execve\0execveat"),
		[VIEW_READ] = LIST(OPENS),
		[VIEW_WRITE] = LIST(OPENS "\0creat"),
		[VIEW_DELETE] = LIST("unlink\0unlinkat\0rmdir"),
		[VIEW_RENAME] = LIST("rename\0renameat\0renameat2"),
		[VIEW_CHANGE] = LIST(CHMODS "\0" TRUNCATES "\0" LINKS "\0" SYMLINKS "\0" MKNODS),
		[VIEW_CONNECT] = LIST("connect"),
		[VIEW_LISTEN] = LIST("listen"),
	};
	/* Each of these starts with the name that records give the change. */
	static const struct strlist by_change[] = {
		LIST(CHMODS), LIST(TRUNCATES), LIST(LINKS), LIST(SYMLINKS), LIST(MKNODS),
	};

	for (size_t i = 0; i < ARRAY_SIZE(by_change); i++)
		if (streq(change, by_change[i].data))
			return by_change[i];
	return by_view[view];
}

const char *audit_name_type(const struct event *event)
{
	const char *change = event->file.change;

	if (event->kind == KIND_DELETE)
		return "DELETE";
	if (event->kind == KIND_RENAME || event->file.created == FLAG_TRUE ||
	    streq(change, "link") || streq(change, "symlink") || streq(change, "mknod"))
		return "CREATE";
	return "NORMAL";
}

const char *audit_argument(struct strlist argv, const char *index)
{
	int64_t left;

	if (int_parse(index, &left))
		return NULL;
	STRLIST_EACH(argument, argv)
		if (!left--)
			return argument;
	return NULL;
}
