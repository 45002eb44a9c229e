#include "sandbox-hooks/oci/podman.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "sandbox-hooks/oci/bolt.h"

/* Podman locks its database only for a transaction, and never while its runtime runs. */
#define LOCK_PATIENCE_MS 30000
#define LOCK_RETRY_MS 5

static int lock_for_reading(int fd)
{
	for (int waited = 0; flock(fd, LOCK_SH | LOCK_NB); waited += LOCK_RETRY_MS) {
		if (errno != EWOULDBLOCK)
			return -errno;
		if (waited >= LOCK_PATIENCE_MS)
			return -EBUSY;
		usleep(LOCK_RETRY_MS * 1000);
	}
	return 0;
}

static int bolt_read(const char *path, const char *id, struct buf *out, struct error *err)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	int ret = fd < 0 ? -errno : lock_for_reading(fd);
	void *file = MAP_FAILED;
	struct stat status;

	if (ret)
		return error_set(err, ret, "%s", strerror(-ret));
	if (!fstat(fd, &status))
		file = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0);
	if (file == MAP_FAILED)
		return error_set(err, -EIO, "%s", strerror(errno));
	ret = bolt_get(file, status.st_size, (const char *[]){ "ctr", id, "config", NULL }, out);
	munmap(file, status.st_size);
	return ret ? error_set(err, ret, "it is damaged, or is no bbolt file") : 0;
}

static int sqlite_read(const char *path, const char *id, struct buf *out, struct error *err)
{
	sqlite3_stmt *query = NULL;
	sqlite3 *db = NULL;
	int code = sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL), ret = 0;

	if (!code)
		code = sqlite3_busy_timeout(db, LOCK_PATIENCE_MS);
	if (!code)
		code = sqlite3_prepare_v2(db, "SELECT JSON FROM ContainerConfig WHERE ID = ?", -1,
					  &query, NULL);
	if (!code)
		code = sqlite3_bind_text(query, 1, id, -1, SQLITE_STATIC);
	if (!code)
		code = sqlite3_step(query);
	if (code == SQLITE_ROW) {
		const void *text = sqlite3_column_blob(query, 0);

		buf_add(out, text, sqlite3_column_bytes(query, 0));
	} else {
		ret = error_set(err, code == SQLITE_DONE ? -ENOENT : -EIO, "%s",
				sqlite3_errmsg(db));
	}
	sqlite3_finalize(query);
	sqlite3_close(db);
	return ret;
}

int podman_settings_read(const char *root, const char *id, cJSON **out, struct error *err)
{
	/* From 4.8 on Podman makes an SQLite database, but goes on with an older one if it finds
	 * it. */
	static const struct {
		const char *name;
		int (*read)(const char *path, const char *id, struct buf *out, struct error *err);
	} databases[] = { { "db.sql", sqlite_read },
			  { "libpod/db.sql", sqlite_read },
			  { "libpod/bolt_state.db", bolt_read } };

	for (size_t i = 0; i < ARRAY_SIZE(databases); i++) {
		AUTO(free) char *path = xprintf("%s/%s", root, databases[i].name);
		AUTO(buf_free) struct buf text = { 0 };
		int ret = access(path, F_OK) ? -ENOENT : databases[i].read(path, id, &text, err);

		if (ret == -ENOENT)
			continue;
		if (!ret)
			ret = json_parse(buf_str(&text), text.len, out, err);
		return ret ? error_prefix(err, ret, "cannot read Podman's database %s", path) : 0;
	}
	return error_set(err, -ENOENT, "no database of Podman's in %s has it", root);
}
