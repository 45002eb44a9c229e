#include "journal/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>

#include "common/base/file.h"

#define NUMBER_DIGITS 10
#define HEAD_MAX_BYTES 4096

int error_reading(struct error *err, int code, const char *path)
{
	return error_set(err, code, "cannot read %s: %s%s", path, strerror(-code),
			 code == -EACCES ? "; use sudo, or work on a copy that you own" : "");
}

char *folder_find(const char *path)
{
	AUTO(free) char *inner = xprintf("%s/" JOURNAL_FOLDER, path);
	AUTO(segments_free) struct segments segments = { 0 };
	struct seal head;

	if (access(inner, F_OK) == 0)
		return MOVE(inner);
	if (folder_list(path, &segments, NULL) || segments.count || head_read(path, &head) == 0)
		return xstrdup(path);
	return MOVE(inner);
}

static int compare_numbers(const void *a, const void *b)
{
	int64_t left = *(const int64_t *)a;
	int64_t right = *(const int64_t *)b;

	return (left > right) - (left < right);
}

int folder_list(const char *folder, struct segments *segments, struct error *err)
{
	DIR *dir = opendir(folder);

	if (!dir && errno != ENOENT)
		return error_reading(err, -errno, folder);
	segments_free(segments);
	if (!dir)
		return 0;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		const char *name = entry->d_name;

		if (strspn(name, "0123456789") == NUMBER_DIGITS &&
		    streq(name + NUMBER_DIGITS, SEGMENT_SUFFIX))
			*ARRAY_PUSH(segments->numbers, segments->count) = strtoll(name, NULL, 10);
	}
	closedir(dir);
	if (segments->count)
		qsort(segments->numbers, segments->count, sizeof(int64_t), compare_numbers);
	return 0;
}

int folder_sync(const char *folder)
{
	AUTO(close) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 || fsync(fd) ? -errno : 0;
}

void segments_free(struct segments *segments)
{
	free(MOVE(segments->numbers));
	segments->count = 0;
}

char *segment_path(const char *folder, int64_t number)
{
	return xprintf("%s/%0*" PRId64 SEGMENT_SUFFIX, folder, NUMBER_DIGITS, number);
}

int segment_open(const char *folder, int64_t number, int flags)
{
	AUTO(free) char *path = segment_path(folder, number);
	/* Not blocking, in case a copy from elsewhere has a FIFO by that name. */
	int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK);

	return fd < 0 ? -errno : fd;
}

int segment_header(const char *folder, int64_t number, struct file_header *header)
{
	AUTO(close) int fd = segment_open(folder, number, O_RDONLY);

	return fd < 0 ? fd : header_read(fd, header);
}

int segment_summaries(const char *folder, int64_t number, summary_visitor *visit, void *context)
{
	AUTO(scanner_free) struct scanner scanner = SCANNER_INIT;
	struct summary summary;
	struct block block;
	int found = segment_open(folder, number, O_RDONLY);

	if (found < 0)
		return found;
	scanner_open(&scanner, found);
	do {
		found = scanner_next(&scanner, &block);
		if (found == SCAN_BLOCK && block.type == BLOCK_RECORDS &&
		    summary_parse(&block, &summary) == 0)
			visit(context, number, &summary);
	} while (found == SCAN_BLOCK || found == SCAN_DAMAGE);
	return MIN(found, 0);
}

int head_read(const char *folder, struct seal *head)
{
	AUTO(free) char *path = xprintf("%s/" HEAD_FILE, folder);
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(buf_free) struct buf again = { 0 };

	/* It is overwritten in place, so that it needs no room: read until two readings agree. */
	do {
		buf_free(&again);
		again = text;
		text = (struct buf){ 0 };
		int err = file_read(AT_FDCWD, path, HEAD_MAX_BYTES, &text);

		if (err)
			return err == -EFBIG ? -EBADMSG : err;
	} while (!streq(buf_str(&text), buf_str(&again)));

	struct cursor in = cursor_over(text.data, text.len);

	return seal_find(&in, head) ? -EBADMSG : 0;
}
