#include "sandbox-hooks/oci/bolt.h"

#define BOLT_MAGIC 0xed0cdaed
#define BOLT_VERSION 2
#define PAGE_BRANCH 0x01
#define PAGE_LEAF 0x02
#define ELEMENT_IS_BUCKET 0x01
#define DEPTH_MAX 32 /* of one tree; it ends the search in a file whose pages form a loop */

struct page {
	uint64_t id;
	uint16_t flags, count;
	uint32_t overflow;
};

/* With root 0, the bucket's only page follows this header. */
struct bucket {
	uint64_t root, sequence;
};

/* The first two pages each have one, and transactions write them in turn. */
struct meta {
	uint32_t magic, version, page_size, flags;
	struct bucket root;
	uint64_t freelist, pages, transaction, checksum;
};

/* A page's elements follow its header. pos leads from the element to its key, and the value. */
union element {
	struct {
		uint32_t pos, key_size;
		uint64_t child;
	} branch;
	struct {
		uint32_t flags, pos, key_size, value_size;
	} leaf;
};

struct database {
	const uint8_t *bytes;
	uint64_t size, page_size;
};

struct value {
	uint64_t offset, size;
	bool is_bucket;
};

static bool is_inside(const struct database *db, uint64_t offset, uint64_t size)
{
	return offset <= db->size && size <= db->size - offset;
}

/* A copy, since a bucket's own page is not aligned. */
static bool copy_out(const struct database *db, uint64_t offset, void *out, size_t size)
{
	if (!is_inside(db, offset, size))
		return false;
	memcpy(out, db->bytes + offset, size);
	return true;
}

static bool meta_read(const struct database *db, uint64_t offset, struct meta *meta)
{
	uint64_t fnv = 0xcbf29ce484222325;

	if (!copy_out(db, offset + sizeof(struct page), meta, sizeof(*meta)))
		return false;
	for (size_t i = 0; i < offsetof(struct meta, checksum); i++)
		fnv = (fnv ^ ((const uint8_t *)meta)[i]) * 0x100000001b3;
	return meta->magic == BOLT_MAGIC && meta->version == BOLT_VERSION && meta->checksum == fnv;
}

/* Finds the last element of the page whose key is not after the wanted one; *order compares them.
 */
static int element_find(const struct database *db, uint64_t offset, const struct page *page,
			const char *key, union element *found, uint64_t *key_end, int *order)
{
	bool is_leaf = page->flags & PAGE_LEAF;
	int ret = -ENOENT;

	for (size_t i = 0; i < page->count; i++) {
		uint64_t at = offset + sizeof(*page) + i * sizeof(*found), size;
		union element element;
		int compared;

		if (!copy_out(db, at, &element, sizeof(element)))
			return -EBADMSG;
		at += is_leaf ? element.leaf.pos : element.branch.pos;
		size = is_leaf ? element.leaf.key_size : element.branch.key_size;
		if (!is_inside(db, at, size))
			return -EBADMSG;
		compared = memcmp(db->bytes + at, key, MIN(size, strlen(key)));
		if (!compared)
			compared = (size > strlen(key)) - (size < strlen(key));
		if (compared > 0)
			break;
		*found = element;
		*key_end = at + size;
		*order = compared;
		ret = 0;
	}
	return ret;
}

/* offset is that of the tree's top page. */
static int tree_get(const struct database *db, uint64_t offset, const char *key,
		    struct value *value)
{
	for (int depth = 0; depth < DEPTH_MAX; depth++) {
		union element element = { 0 };
		uint64_t key_end = 0;
		struct page page;
		int order = 0, ret;

		if (!copy_out(db, offset, &page, sizeof(page)) ||
		    !(page.flags & (PAGE_BRANCH | PAGE_LEAF)))
			return -EBADMSG;
		ret = element_find(db, offset, &page, key, &element, &key_end, &order);
		if (ret)
			return ret;
		if (!(page.flags & PAGE_LEAF)) {
			offset = element.branch.child * db->page_size;
			continue;
		}
		if (order)
			return -ENOENT;
		if (!is_inside(db, key_end, element.leaf.value_size))
			return -EBADMSG;
		*value = (struct value){ key_end, element.leaf.value_size,
					 element.leaf.flags & ELEMENT_IS_BUCKET };
		return 0;
	}
	return -EBADMSG;
}

int bolt_get(const void *file, size_t size, const char *const *keys, struct buf *out)
{
	struct database db = { file, size, (uint64_t)getpagesize() };
	struct meta meta, second;
	bool has_first = meta_read(&db, 0, &meta);
	uint64_t top;

	if (has_first)
		db.page_size = meta.page_size;
	if (meta_read(&db, db.page_size, &second) &&
	    (!has_first || second.transaction > meta.transaction))
		meta = second;
	else if (!has_first)
		return -EBADMSG;

	for (top = meta.root.root * db.page_size;; keys++) {
		struct bucket bucket;
		struct value value;
		int ret = tree_get(&db, top, *keys, &value);

		if (ret)
			return ret;
		if (value.is_bucket != (keys[1] != NULL))
			return -EBADMSG;
		if (!value.is_bucket) {
			buf_add(out, db.bytes + value.offset, value.size);
			return 0;
		}
		if (!copy_out(&db, value.offset, &bucket, sizeof(bucket)))
			return -EBADMSG;
		top = bucket.root ? bucket.root * db.page_size : value.offset + sizeof(bucket);
	}
}
