#include "exporters/sink_state.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/json.h"
#include "exporters/append.h"

#define CURSOR_MAX_BYTES (64 << 10)
#define SELECTION_MAX_BYTES (4 << 20)
#define REJECTED_MAX_BYTES (64 << 20)
/* Root and the service's user share these files, so the folder guards them, and no link is
 * followed. */
#define FILE_MODE 0664

char *sink_state_path(const char *state, const char *name, const char *suffix)
{
	return xprintf("%s/exporters/%s%s", state, name, suffix);
}

static int cannot(const char *verb, const char *path, int code, struct error *err)
{
	return error_set(err, code, "cannot %s %s: %s%s", verb, path, strerror(-code),
			 code == -EACCES ? "; run as root" : "");
}

int sink_state_load(const char *state, const char *name, struct position *out, struct error *err)
{
	AUTO(free) char *path = sink_state_path(state, name, ".cursor");
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(cJSON_Delete) cJSON *json = NULL;
	int ret = file_read(AT_FDCWD, path, CURSOR_MAX_BYTES, &text);

	*out = (struct position){ 0 };
	if (ret == -ENOENT)
		return 0;
	if (ret && ret != -EFBIG)
		return cannot("read", path, ret, err);
	if (!ret)
		json_parse(buf_str(&text), text.len, &json, NULL);
	if (json_get_int(json, "version", 0) > CURSOR_VERSION)
		return error_set(
			err, -ENOTSUP,
			"%s is from a later cgwarden: upgrade, or remove it to send the journal again",
			path);
	if (json_get_int(json, "version", 0) < 1 || json_get_int(json, "seq", -1) < 0)
		return error_set(err, -EBADMSG, "%s is damaged", path);
	out->seq = json_get_int(json, "seq", 0);
	out->delivered = json_get_int(json, "delivered", 0);
	out->rejected = json_get_int(json, "rejected", 0);
	out->errors = json_get_int(json, "errors", 0);
	out->updated = json_get_int(json, "updated_ms", 0) * NS_PER_MS;
	snprintf(out->type, sizeof(out->type), "%s", json_get_str(json, "type") ?: "");
	snprintf(out->id, sizeof(out->id), "%s", json_get_str(json, "id") ?: "");
	error_set(&out->last_error, 0, "%s", json_get_str(json, "last_error") ?: "");
	return 0;
}

void position_to_json(struct buf *json, const struct position *position)
{
	json_str(json, "type", position->type);
	json_int(json, "seq", position->seq);
	json_int(json, "delivered", position->delivered);
	json_int(json, "rejected", position->rejected);
	json_int(json, "errors", position->errors);
	json_str(json, "last_error", *position->last_error.text ? position->last_error.text : NULL);
}

int sink_state_save(const char *state, const char *name, struct position *position,
		    struct error *err)
{
	AUTO(free) char *path = sink_state_path(state, name, ".cursor");
	AUTO(buf_free) struct buf json = { 0 };

	position->updated = clock_wall_ns();
	json_open(&json, NULL);
	json_int(&json, "version", CURSOR_VERSION);
	position_to_json(&json, position);
	json_str(&json, "id", position->id);
	json_int(&json, "updated_ms", position->updated / NS_PER_MS);
	json_close(&json);
	buf_add_char(&json, '\n');

	int ret = file_replace(path, json.data, json.len, FILE_MODE);

	return ret ? cannot("write", path, ret, err) : 0;
}

int sink_state_save_selection(const char *state, const char *name, const struct buf *text,
			      struct error *err)
{
	AUTO(free) char *path = sink_state_path(state, name, ".select");
	AUTO(buf_free) struct buf stored = { 0 };

	/* It seldom changes, and a collector that run starts should not wait for the disk. */
	if (!sink_state_load_selection(state, name, &stored) && streq(stored.data, text->data))
		return 0;

	int ret = file_replace(path, text->data, text->len, FILE_MODE);

	return ret ? cannot("write", path, ret, err) : 0;
}

int sink_state_load_selection(const char *state, const char *name, struct buf *text)
{
	AUTO(free) char *path = sink_state_path(state, name, ".select");

	return file_read(AT_FDCWD, path, SELECTION_MAX_BYTES, text);
}

static int make_folder(const char *state, struct error *err)
{
	AUTO(free) char *folder = xprintf("%s/exporters", state);

	return mkdir(folder, 0700) && errno != EEXIST ? cannot("make", folder, -errno, err) : 0;
}

/* The lock is on the open file description: it can be tested for without being taken. */
int sink_state_lock(const char *state, const char *name, struct error *err)
{
	AUTO(free) char *path = sink_state_path(state, name, ".lock");
	int ret = make_folder(state, err);

	if (ret)
		return ret;

	AUTO(close) int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);

	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }))
		return cannot("lock", path, -errno, err);
	return MOVE_FD(fd);
}

bool sink_state_is_locked(const char *state, const char *name)
{
	AUTO(free) char *path = sink_state_path(state, name, ".lock");
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct flock lock = { .l_type = F_RDLCK };

	return fd >= 0 && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

int sink_state_set_aside(const char *state, const char *name, const struct buf *lines,
			 struct error *err)
{
	AUTO(free) char *path = sink_state_path(state, name, ".rejected");
	AUTO(free) char *older = sink_state_path(state, name, ".rejected.1");
	struct stat status;

	if (!stat(path, &status) && status.st_size > REJECTED_MAX_BYTES && rename(path, older))
		return cannot("rename", path, -errno, err);

	AUTO(close)
	int fd = open(path, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, FILE_MODE);
	int ret = fd < 0 ? -errno : append_lines(fd, lines->data, lines->len);

	return ret ? cannot("write", path, ret, err) : 0;
}

int sink_state_set_sinks(const char *state, struct strlist names, struct error *err)
{
	AUTO(free) char *path = sink_state_path(state, "sinks", "");
	AUTO(buf_free) struct buf text = { 0 };

	if (!names.len)
		return unlink(path) && errno != ENOENT ? cannot("remove", path, -errno, err) : 0;

	int ret = make_folder(state, err);

	if (ret)
		return ret;
	strlist_join(&text, names, '\n');
	buf_add_char(&text, '\n');
	ret = file_replace(path, text.data, text.len, FILE_MODE);
	return ret ? cannot("write", path, ret, err) : 0;
}

static void list_served(const char *state, struct buf *names)
{
	AUTO(free) char *folder = xprintf("%s/exporters", state);
	DIR *dir = opendir(folder);

	if (!dir)
		return;
	for (struct dirent *entry; (entry = readdir(dir));) {
		const char *dot = strrchr(entry->d_name, '.');

		if (!streq(dot, ".lock"))
			continue;

		AUTO(free) char *name = xstrndup(entry->d_name, (size_t)(dot - entry->d_name));

		if (!strlist_has(strlist_of(names), name) && sink_state_is_locked(state, name))
			strlist_add(names, name);
	}
	closedir(dir);
}

void sink_state_list(const char *state, struct buf *names)
{
	AUTO(free) char *path = sink_state_path(state, "sinks", "");
	AUTO(buf_free) struct buf text = { 0 };
	char *rest = NULL;

	if (!file_read(AT_FDCWD, path, CURSOR_MAX_BYTES, &text) && text.len)
		for (char *name = strtok_r(text.data, "\n", &rest); name;
		     name = strtok_r(NULL, "\n", &rest))
			strlist_add(names, name);
	list_served(state, names);
}
