#include "collector/tracer/users.h"

#include <fcntl.h>

#include "common/base/file.h"
#include "common/base/text.h"

#define PASSWD_MAX (64 << 20)

static void user_add(struct users *users, char *line)
{
	const char *name = strsep(&line, ":");
	int64_t number;

	strsep(&line, ":");

	const char *field = strsep(&line, ":");

	if (!field || int_parse(field, &number) < 0 || *name == '#')
		return;
	uint32_t uid = number;

	if (!table_get(&users->by_uid, KEY(uid)))
		table_put(&users->by_uid, KEY(uid), arena_strdup(&users->names, name));
}

static void users_read(struct users *users)
{
	const char *file = users->file ? users->file : "/etc/passwd";
	AUTO(buf_free) struct buf text = { 0 };
	struct stat now;

	if (stat(file, &now) < 0 ||
	    (now.st_ino == users->read_as.st_ino && now.st_size == users->read_as.st_size &&
	     now.st_mtime == users->read_as.st_mtime))
		return;
	users->read_as = now;
	if (file_read(AT_FDCWD, file, PASSWD_MAX, &text) < 0)
		return;
	for (char *rest = text.data; rest;)
		user_add(users, strsep(&rest, "\n"));
}

const char *users_name(struct users *users, uint32_t uid)
{
	if (!table_get(&users->by_uid, KEY(uid)))
		users_read(users);
	return table_get(&users->by_uid, KEY(uid));
}

void users_free(struct users *users)
{
	table_free(&users->by_uid, NULL);
	arena_free(&users->names);
}
