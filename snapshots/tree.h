/*
 * A saved folder is a sorted list of entries, cut into pieces that are objects. A saved file is
 * pieces too. Both are read one piece at a time, so that no size of either needs much memory.
 */
#pragma once

#include <limits.h>

#include "snapshots/objects.h"

#define PIECE_SIZE (1 << 20) /* of a file */
#define DEPTH_MAX 256 /* folders within folders */

/* Both enums are stored. */
enum entry_type {
	ENTRY_FILE = 1,
	ENTRY_FOLDER,
	ENTRY_LINK,
	ENTRY_PIPE,
};

enum entry_flag {
	ENTRY_LEFT_OUT = 1 << 0,
	ENTRY_UNSAVED = 1 << 1,
	ENTRY_UNSETTLED = 1 << 2, /* its times may not show its next change */
	ENTRY_HARD_LINKED = 1 << 3,
	ENTRY_SPARSE = 1 << 4,
	ENTRY_MOUNT_POINT = 1 << 5,
};

struct entry {
	const char *name;
	uint64_t type, flags, mode, uid, gid;
	uint64_t size, mtime_sec, mtime_nsec, ctime, inode, device;
	const char *content; /* a link's target, without a NUL; or pieces */
	size_t content_len;
};

void entry_pack(struct buf *out, const struct entry *entry);
/* The entry points into the input, and to name. */
int entry_unpack(struct cursor *in, struct entry *entry, char name[NAME_MAX + 1]);
bool entry_is_folder(const struct entry *entry); /* entry may be NULL */
bool entry_same_content(const struct entry *a, const struct entry *b);

/* Walks the pieces of a file or a folder. */
struct pieces {
	struct cursor in;
	uint64_t next_index;
	uint64_t offset; /* in the file, of the piece that was returned last */
};

struct pieces pieces_of(const struct entry *entry); /* entry may be NULL */
const struct object_id *pieces_next(struct pieces *pieces);
void pieces_add(struct buf *content, uint64_t skipped, const struct object_id *id);

struct tree_writer {
	struct objects *objects;
	struct buf piece;
	struct buf *content; /* receives the folder's pieces */
};

/* In the order of strcmp(). */
int tree_add(struct tree_writer *writer, const struct entry *entry);
int tree_finish(struct tree_writer *writer);

struct tree_reader {
	struct objects *objects;
	struct pieces pieces;
	struct buf piece;
	struct cursor in;
	struct entry entry;
	char name[NAME_MAX + 1];
	bool ahead; /* entry has been read, and not yet taken */
	int failure;
};

/* Anything but a folder, NULL too, reads as an empty one. */
struct tree_reader tree_read(struct objects *objects, const struct entry *folder);
/* The next entry, valid until the next call; NULL at the end, and after a failure. */
const struct entry *tree_next(struct tree_reader *reader);
/* Skips to the entry with that name, and returns it if there is one. */
const struct entry *tree_seek(struct tree_reader *reader, const char *name);
/* The next name in either: *a or *b is NULL where it lacks. False at the end or a failure. */
bool tree_next_pair(struct tree_reader *first, struct tree_reader *second, const struct entry **a,
		    const struct entry **b);
/* 1 if the folder has something at that relative path, with its flags; 0 if not; or an errno. */
int tree_find(struct objects *objects, const struct entry *folder, const char *path,
	      uint64_t *flags);

static inline void tree_reader_free_auto(struct tree_reader *reader)
{
	buf_free(&reader->piece);
}

/* Appends a name to a relative path; returns the length to cut it back to. */
size_t path_push(struct buf *path, const char *name);
