#include "snapshots/tree.h"

#define TREE_PIECE_ENTRIES 256 /* on average */
#define TREE_PIECE_MAX (256 << 10)

/* The numbers of an entry, in their stored order. */
static const size_t numbers[] = {
	offsetof(struct entry, type),	   offsetof(struct entry, flags),
	offsetof(struct entry, mode),	   offsetof(struct entry, uid),
	offsetof(struct entry, gid),	   offsetof(struct entry, size),
	offsetof(struct entry, mtime_sec), offsetof(struct entry, mtime_nsec),
	offsetof(struct entry, ctime),	   offsetof(struct entry, inode),
	offsetof(struct entry, device),
};

void entry_pack(struct buf *out, const struct entry *entry)
{
	buf_add_blob(out, entry->name, strlen(entry->name));
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		buf_add_varint(out, *(const uint64_t *)((const char *)entry + numbers[i]));
	buf_add_blob(out, entry->content, entry->content_len);
}

int entry_unpack(struct cursor *in, struct entry *entry, char name[NAME_MAX + 1])
{
	size_t len = 0;
	const char *stored = cursor_blob(in, &len);

	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		*(uint64_t *)((char *)entry + numbers[i]) = cursor_varint(in);
	entry->content = cursor_blob(in, &entry->content_len);
	if (in->bad || !len || len > NAME_MAX || entry->type < ENTRY_FILE ||
	    entry->type > ENTRY_PIPE)
		return -EBADMSG;
	memcpy(name, stored, len);
	name[len] = '\0';
	entry->name = name;
	/* Restoring hands these names to the kernel, so none may lead anywhere else. */
	if (strcspn(name, "/") != len || streq(name, ".") || streq(name, ".."))
		return -EBADMSG;
	return 0;
}

bool entry_is_folder(const struct entry *entry)
{
	return entry && entry->type == ENTRY_FOLDER;
}

bool entry_same_content(const struct entry *a, const struct entry *b)
{
	return a->type == b->type && a->size == b->size && a->content_len == b->content_len &&
	       (!a->content_len || memcmp(a->content, b->content, a->content_len) == 0);
}

struct pieces pieces_of(const struct entry *entry)
{
	if (!entry || (entry->type != ENTRY_FILE && entry->type != ENTRY_FOLDER))
		return (struct pieces){ 0 };
	return (struct pieces){ .in = cursor_over(entry->content, entry->content_len) };
}

const struct object_id *pieces_next(struct pieces *pieces)
{
	if (!cursor_left(&pieces->in))
		return NULL;
	pieces->next_index += cursor_varint(&pieces->in);
	pieces->offset = pieces->next_index++ * PIECE_SIZE;
	return cursor_take(&pieces->in, sizeof(struct object_id));
}

void pieces_add(struct buf *content, uint64_t skipped, const struct object_id *id)
{
	buf_add_varint(content, skipped);
	buf_add(content, id, sizeof(*id));
}

int tree_finish(struct tree_writer *writer)
{
	struct object_id id;
	int ret;

	if (!writer->piece.len)
		return 0;
	ret = objects_put(writer->objects, writer->piece.data, writer->piece.len, &id);
	if (!ret)
		pieces_add(writer->content, 0, &id);
	buf_truncate(&writer->piece, 0);
	return ret;
}

int tree_add(struct tree_writer *writer, const struct entry *entry)
{
	entry_pack(&writer->piece, entry);
	/* Names decide where pieces end, so a new file in a large folder changes only one. */
	if (hash_bytes(entry->name, strlen(entry->name), 0) % TREE_PIECE_ENTRIES == 0 ||
	    writer->piece.len >= TREE_PIECE_MAX)
		return tree_finish(writer);
	return 0;
}

struct tree_reader tree_read(struct objects *objects, const struct entry *folder)
{
	return (struct tree_reader){ .objects = objects,
				     .pieces = pieces_of(entry_is_folder(folder) ? folder : NULL) };
}

static const struct entry *tree_peek(struct tree_reader *reader)
{
	while (!reader->ahead && !reader->failure) {
		const struct object_id *id;

		if (cursor_left(&reader->in)) {
			reader->failure = entry_unpack(&reader->in, &reader->entry, reader->name);
			reader->ahead = !reader->failure;
			continue;
		}
		id = pieces_next(&reader->pieces);
		if (!id)
			break;
		reader->failure = objects_get(reader->objects, id, &reader->piece);
		reader->in = cursor_over(reader->piece.data, reader->piece.len);
	}
	return reader->ahead ? &reader->entry : NULL;
}

const struct entry *tree_next(struct tree_reader *reader)
{
	const struct entry *entry = tree_peek(reader);

	reader->ahead = false;
	return entry;
}

const struct entry *tree_seek(struct tree_reader *reader, const char *name)
{
	for (const struct entry *entry; (entry = tree_peek(reader)); reader->ahead = false) {
		int order = strcmp(entry->name, name);

		if (order >= 0)
			return order ? NULL : tree_next(reader);
	}
	return NULL;
}

bool tree_next_pair(struct tree_reader *first, struct tree_reader *second, const struct entry **a,
		    const struct entry **b)
{
	int order = 0;

	*a = tree_peek(first);
	*b = tree_peek(second);
	/* A listing that breaks off must not be read as one that lacks the rest. */
	if (first->failure || second->failure)
		return false;
	if (*a && *b)
		order = strcmp((*a)->name, (*b)->name);
	*a = order <= 0 ? tree_next(first) : NULL;
	*b = order >= 0 ? tree_next(second) : NULL;
	return *a || *b;
}

int tree_find(struct objects *objects, const struct entry *folder, const char *path,
	      uint64_t *flags)
{
	AUTO(tree_reader_free) struct tree_reader reader = tree_read(objects, folder);
	AUTO(free) char *name = xstrndup(path, strcspn(path, "/"));
	const struct entry *entry = tree_seek(&reader, name);
	const char *rest = path + strlen(name);

	if (!entry)
		return reader.failure;
	if (*rest && !(entry->flags & (ENTRY_LEFT_OUT | ENTRY_UNSAVED)))
		return tree_find(objects, entry, rest + 1, flags);
	*flags = entry->flags;
	return 1;
}

size_t path_push(struct buf *path, const char *name)
{
	size_t len = path->len;

	if (len)
		buf_add_char(path, '/');
	buf_add_str(path, name);
	return len;
}
