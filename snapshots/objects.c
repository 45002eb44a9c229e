#include "snapshots/objects.h"

#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "snapshots/user.h"

#define PACK_MAGIC "CGWPACK"
#define PACK_MAX_BYTES (64 << 20)
#define PACK_MAX_OBJECTS 40000
#define PACK_SMALL (1 << 20)
#define PACK_NAME_DIGITS 16
#define INDEX_ROW_SIZE (sizeof(struct object_id) + 2 * sizeof(uint32_t))
#define WRITE_BATCH (1 << 20)
#define DAMAGED_NAME "damaged"

struct pack {
	char name[PACK_NAME_DIGITS + sizeof(PACK_SUFFIX)];
	int fd; /* -1 until it is read */
	size_t first, count; /* its copies, which are consecutive */
	uint32_t size; /* up to the index */
	bool uncommitted;
};

/* One stored copy of an object. There is one of these for each file, so it is kept small. */
struct copy {
	struct object_id id;
	uint32_t offset, size, checksum;
	uint32_t pack : 30, used : 1, verified : 1;
};

struct objects {
	int folder_fd;
	struct cipher *cipher;
	struct reporter *reporter;
	bool scratch, suspect;
	struct pack *packs;
	size_t pack_count;
	struct copy *copies;
	size_t copy_count;
	uint32_t *slots; /* a hash table with linear probing: 1 + an index into copies, or 0 */
	size_t slot_count;
	int64_t used_bytes;
	bool writing; /* the last pack is open */
	struct buf unwritten; /* its end */
	struct buf sealed, checked;
};

static size_t slot_first(const struct objects *objects, const struct object_id *id)
{
	uint64_t start;

	memcpy(&start, id->bytes, sizeof(start));
	return start & (objects->slot_count - 1);
}

/* The next copy of the object from *slot on, or NULL. */
static struct copy *copy_next(const struct objects *objects, const struct object_id *id,
			      size_t *slot)
{
	while (objects->slots[*slot]) {
		struct copy *copy = &objects->copies[objects->slots[*slot] - 1];

		*slot = (*slot + 1) & (objects->slot_count - 1);
		if (memcmp(&copy->id, id, sizeof(*id)) == 0)
			return copy;
	}
	return NULL;
}

static void slot_fill(struct objects *objects, size_t index)
{
	size_t slot = slot_first(objects, &objects->copies[index].id);

	while (objects->slots[slot])
		slot = (slot + 1) & (objects->slot_count - 1);
	objects->slots[slot] = index + 1;
}

static void slots_resize(struct objects *objects, size_t count)
{
	free(objects->slots);
	objects->slot_count = count;
	objects->slots = xalloc(count * sizeof(*objects->slots));
	for (size_t i = 0; i < objects->copy_count; i++)
		slot_fill(objects, i);
}

/* It finds damage without the cost of opening a copy. Only opening proves that one is right. */
static uint32_t checksum_of(const struct buf *sealed)
{
	return (uint32_t)hash_bytes(sealed->data, sealed->len, 0);
}

/* Adds a copy at the end of the last pack. */
static struct copy *copy_add(struct objects *objects, const struct object_id *id, uint32_t size,
			     uint32_t checksum)
{
	struct pack *pack = &objects->packs[objects->pack_count - 1];
	struct copy *copy;

	if (objects->copy_count * 2 >= objects->slot_count)
		slots_resize(objects, objects->slot_count * 4);
	copy = ARRAY_PUSH(objects->copies, objects->copy_count);
	*copy = (struct copy){ *id, pack->size, size, checksum, .pack = objects->pack_count - 1 };
	pack->size += size;
	pack->count++;
	slot_fill(objects, objects->copy_count - 1);
	return copy;
}

static void copy_use(struct objects *objects, struct copy *copy)
{
	if (!copy->used)
		objects->used_bytes += copy->size + INDEX_ROW_SIZE;
	copy->used = true;
}

static struct pack *pack_add(struct objects *objects)
{
	struct pack *pack = ARRAY_PUSH(objects->packs, objects->pack_count);

	*pack = (struct pack){ .fd = -1, .first = objects->copy_count, .size = FILE_HEADER_SIZE };
	return pack;
}

/* Replaces what out holds. */
static int read_exactly(int fd, off_t offset, size_t len, struct buf *out)
{
	ssize_t got;

	buf_truncate(out, 0);
	if (len > SEALED_MAX || offset < 0)
		return -EBADMSG;
	got = pread(fd, buf_reserve(out, len), len, offset);
	if (got < 0)
		return -errno;
	buf_truncate(out, got);
	return (size_t)got == len ? 0 : -EBADMSG;
}

static int pack_load(struct objects *objects, const char *name)
{
	AUTO(close) int fd = openat(objects->folder_fd, name, O_RDONLY | O_CLOEXEC);
	AUTO(buf_free) struct buf header = { 0 };
	struct buf *sealed = &objects->sealed, *index = &objects->checked;
	uint32_t index_size = 0;
	struct cursor in;
	off_t end;
	int ret;

	if (fd < 0)
		return -errno;
	end = lseek(fd, 0, SEEK_END) - (off_t)sizeof(index_size);
	ret = read_exactly(fd, 0, FILE_HEADER_SIZE, &header);
	if (!ret)
		ret = cipher_check_header(objects->cipher, PACK_MAGIC, header.data);
	if (!ret)
		ret = read_exactly(fd, end, sizeof(index_size), sealed);
	if (!ret) {
		in = cursor_over(sealed->data, sealed->len);
		index_size = cursor_le(&in, sizeof(index_size));
		ret = read_exactly(fd, end - index_size, index_size, sealed);
	}
	if (!ret)
		ret = cipher_open(objects->cipher, header.data, header.len, sealed->data,
				  sealed->len, index);
	if (ret) {
		log_debug("the pack %s is passed over: %s", name, cipher_problem(ret));
		return 0;
	}
	memcpy(pack_add(objects)->name, name, strlen(name));
	for (in = cursor_over(index->data, index->len); cursor_left(&in) >= INDEX_ROW_SIZE;) {
		const struct object_id *id = cursor_take(&in, sizeof(*id));
		uint32_t size = cursor_le(&in, sizeof(size));

		copy_add(objects, id, size, cursor_le(&in, sizeof(uint32_t)));
	}
	return 0;
}

int objects_open(int folder_fd, struct cipher *cipher, struct reporter *reporter, bool scratch,
		 struct objects **out)
{
	AUTO(objects_close) struct objects *objects = xalloc(sizeof(*objects));
	struct dirent **names = NULL;
	int count = scandirat(folder_fd, ".", &names, NULL, NULL), ret = count < 0 ? -errno : 0;

	objects->folder_fd = folder_fd;
	objects->cipher = cipher;
	objects->reporter = reporter;
	objects->scratch = scratch;
	objects->suspect = faccessat(folder_fd, DAMAGED_NAME, F_OK, 0) == 0;
	slots_resize(objects, 1024);
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;

		if (!ret && strlen(name) > PACK_NAME_DIGITS &&
		    streq(name + PACK_NAME_DIGITS, PACK_SUFFIX))
			ret = pack_load(objects, name);
		free(names[i]);
		reporter_tick(reporter);
	}
	free(names);
	if (!ret)
		*out = MOVE(objects);
	return ret;
}

void objects_close(struct objects *objects)
{
	PAUSE_USER;

	if (!objects)
		return;
	if (objects->writing && !objects->scratch)
		unlinkat(objects->folder_fd, WRITING_NAME, 0);
	for (size_t i = 0; i < objects->pack_count; i++) {
		if (objects->packs[i].uncommitted)
			unlinkat(objects->folder_fd, objects->packs[i].name, 0);
		close_auto(&objects->packs[i].fd);
	}
	free(objects->packs);
	free(objects->copies);
	free(objects->slots);
	buf_free(&objects->unwritten);
	buf_free(&objects->sealed);
	buf_free(&objects->checked);
	free(objects);
}

static int pack_flush(struct objects *objects)
{
	int ret = fd_write_all(objects->packs[objects->pack_count - 1].fd, objects->unwritten.data,
			       objects->unwritten.len);

	buf_truncate(&objects->unwritten, 0);
	return ret;
}

static int pack_begin(struct objects *objects)
{
	PAUSE_USER;
	int fd;

	if (objects->scratch)
		fd = memfd_create("pack", MFD_CLOEXEC);
	else
		fd = openat(objects->folder_fd, WRITING_NAME,
			    O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (fd < 0)
		return -errno;
	pack_add(objects)->fd = fd;
	objects->writing = true;
	cipher_add_header(objects->cipher, PACK_MAGIC, &objects->unwritten);
	return 0;
}

static int pack_finish(struct objects *objects)
{
	PAUSE_USER;
	struct pack *pack = &objects->packs[objects->pack_count - 1];
	AUTO(buf_free) struct buf index = { 0 }, header = { 0 };
	size_t start = objects->unwritten.len;
	uint32_t size;
	int ret;

	for (size_t i = pack->first; i < pack->first + pack->count; i++) {
		const struct copy *copy = &objects->copies[i];
		const uint32_t numbers[] = { htole32(copy->size), htole32(copy->checksum) };

		buf_add(&index, &copy->id, sizeof(copy->id));
		buf_add(&index, numbers, sizeof(numbers));
	}
	cipher_add_header(objects->cipher, PACK_MAGIC, &header);
	cipher_seal(objects->cipher, header.data, header.len, index.data, index.len,
		    &objects->unwritten);
	size = htole32(objects->unwritten.len - start);
	buf_add(&objects->unwritten, &size, sizeof(size));
	ret = pack_flush(objects);
	if (ret)
		return ret;
	if (!objects->scratch) {
		random_hex(pack->name, PACK_NAME_DIGITS);
		memcpy(pack->name + PACK_NAME_DIGITS, PACK_SUFFIX, sizeof(PACK_SUFFIX));
		if (fdatasync(pack->fd) ||
		    renameat(objects->folder_fd, WRITING_NAME, objects->folder_fd, pack->name))
			return -errno;
		pack->uncommitted = true;
	}
	objects->writing = false;
	return 0;
}

/* Adds what objects->sealed holds to the open pack. */
static int pack_append(struct objects *objects, const struct object_id *id, uint32_t checksum)
{
	int ret = objects->writing ? 0 : pack_begin(objects);
	const struct pack *pack;
	struct copy *copy;

	if (ret)
		return ret;
	copy = copy_add(objects, id, objects->sealed.len, checksum);
	copy->verified = true;
	copy_use(objects, copy);
	buf_add(&objects->unwritten, objects->sealed.data, objects->sealed.len);
	pack = &objects->packs[objects->pack_count - 1];
	if (pack->size >= PACK_MAX_BYTES || pack->count >= PACK_MAX_OBJECTS)
		return pack_finish(objects);
	return objects->unwritten.len >= WRITE_BATCH ? pack_flush(objects) : 0;
}

/* Leaves the copy in objects->sealed. */
static int copy_read_sealed(struct objects *objects, const struct copy *copy)
{
	struct pack *pack = &objects->packs[copy->pack];

	if (objects->writing && copy->pack == objects->pack_count - 1) {
		int ret = pack_flush(objects);

		if (ret)
			return ret;
	}
	if (pack->fd < 0) {
		PAUSE_USER;

		pack->fd = openat(objects->folder_fd, pack->name, O_RDONLY | O_CLOEXEC);
		if (pack->fd < 0)
			return -errno;
	}
	reporter_tick(objects->reporter);
	return read_exactly(pack->fd, copy->offset, copy->size, &objects->sealed);
}

static int copy_read(struct objects *objects, struct copy *copy, struct buf *out)
{
	int ret = copy_read_sealed(objects, copy);

	if (!ret)
		ret = cipher_open(objects->cipher, &copy->id, sizeof(copy->id),
				  objects->sealed.data, objects->sealed.len, out);
	copy->verified = !ret;
	return ret;
}

/* Later snapshots must not go on pointing at damage for files that have not changed. */
static void suspicion_raise(struct objects *objects)
{
	PAUSE_USER;

	objects->suspect = true;
	if (mknodat(objects->folder_fd, DAMAGED_NAME, S_IFREG | 0600, 0) && errno != EEXIST)
		log_line("cannot note damage in the snapshot store: %s", strerror(errno));
}

int objects_get(struct objects *objects, const struct object_id *id, struct buf *out)
{
	size_t slot = slot_first(objects, id);
	int ret = -EBADMSG;

	for (struct copy *copy; ret && (copy = copy_next(objects, id, &slot));)
		ret = copy_read(objects, copy, out);
	if (ret == -EBADMSG || ret == -EIO)
		suspicion_raise(objects);
	return ret;
}

/* Marks the first undamaged copy as used; false if there is none. */
static bool good_copy_use(struct objects *objects, const struct object_id *id)
{
	size_t slot = slot_first(objects, id);

	for (struct copy *copy; (copy = copy_next(objects, id, &slot));) {
		if (!copy->verified && !copy_read_sealed(objects, copy))
			copy->verified = checksum_of(&objects->sealed) == copy->checksum;
		if (copy->verified) {
			copy_use(objects, copy);
			return true;
		}
	}
	return false;
}

int objects_put(struct objects *objects, const void *content, size_t len, struct object_id *id)
{
	if (len > SEALED_CONTENT_MAX)
		return -EFBIG;
	*id = cipher_name(objects->cipher, content, len);
	if (good_copy_use(objects, id))
		return 0;
	buf_truncate(&objects->sealed, 0);
	cipher_seal(objects->cipher, id, sizeof(*id), content, len, &objects->sealed);
	return pack_append(objects, id, checksum_of(&objects->sealed));
}

bool objects_claim(struct objects *objects, const struct object_id *id)
{
	size_t slot = slot_first(objects, id);
	struct copy *copy = copy_next(objects, id, &slot);

	if (!copy)
		return false;
	/* There are two copies after damage, or after a sweep that was cut short. */
	if (!copy_next(objects, id, &slot) || !good_copy_use(objects, id))
		copy_use(objects, copy);
	return true;
}

int64_t objects_used_bytes(const struct objects *objects)
{
	return objects->used_bytes;
}

int objects_commit(struct objects *objects)
{
	int ret = objects->writing ? pack_finish(objects) : 0;

	if (ret || !objects->pack_count || !objects->packs[objects->pack_count - 1].uncommitted)
		return ret;
	if (fsync(objects->folder_fd))
		return -errno;
	for (size_t i = 0; i < objects->pack_count; i++)
		objects->packs[i].uncommitted = false;
	return 0;
}

bool objects_are_suspect(const struct objects *objects)
{
	return objects->suspect;
}

void objects_clear_suspicion(struct objects *objects)
{
	if (objects->suspect)
		unlinkat(objects->folder_fd, DAMAGED_NAME, 0);
	objects->suspect = false;
}

size_t objects_pack_count(const struct objects *objects)
{
	return objects->pack_count;
}

static int64_t pack_used_bytes(const struct objects *objects, const struct pack *pack)
{
	int64_t used = 0;

	for (size_t i = pack->first; i < pack->first + pack->count; i++)
		if (objects->copies[i].used)
			used += objects->copies[i].size;
	return used;
}

/* Appends the pack's used objects to the open one. The arrays may move meanwhile. */
static int pack_copy_used(struct objects *objects, size_t index)
{
	size_t first = objects->packs[index].first, end = first + objects->packs[index].count;
	int ret = 0;

	for (size_t i = first; !ret && i < end; i++) {
		const struct copy copy = objects->copies[i];

		if (!copy.used)
			continue;
		ret = copy_read_sealed(objects, &copy);
		/* It keeps its checksum, so that damage is not copied as something good. */
		if (!ret)
			ret = pack_append(objects, &copy.id, copy.checksum);
	}
	return ret;
}

/* Commits the copies that were made of these packs' objects, and only then removes the packs. */
static int packs_replace(struct objects *objects, struct buf *names)
{
	int ret = objects_commit(objects);

	STRLIST_EACH(name, strlist_of(names))
		if (!ret && unlinkat(objects->folder_fd, name, 0))
			ret = -errno;
	buf_truncate(names, 0);
	return ret;
}

int objects_sweep(struct objects *objects, bool thorough)
{
	AUTO(buf_free) struct buf replaced = { 0 };
	size_t count = objects->pack_count;
	int64_t copied = 0;
	int ret = 0;

	/* These go first, since on a full disk nothing can be copied before they have. */
	for (size_t i = 0; i < count; i++)
		if (!pack_used_bytes(objects, &objects->packs[i]))
			strlist_add(&replaced, objects->packs[i].name);
	ret = packs_replace(objects, &replaced);

	for (size_t i = 0; !ret && i < count; i++) {
		int64_t size = objects->packs[i].size - FILE_HEADER_SIZE;
		int64_t used = pack_used_bytes(objects, &objects->packs[i]);
		int64_t tolerated = thorough ? 0 : size / 4;

		if (!used || (size >= PACK_SMALL && size - used <= tolerated))
			continue;
		ret = pack_copy_used(objects, i);
		close(MOVE_FD(objects->packs[i].fd));
		strlist_add(&replaced, objects->packs[i].name);
		copied += used;
		/* In steps, so that a sweep needs little room of its own. */
		if (!ret && copied >= PACK_MAX_BYTES) {
			ret = packs_replace(objects, &replaced);
			copied = 0;
		}
	}
	return ret ? ret : packs_replace(objects, &replaced);
}
