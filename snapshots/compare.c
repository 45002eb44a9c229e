#include "snapshots/compare.h"

#include "common/base/text.h"

enum selection path_selection(struct strlist paths, const char *path)
{
	enum selection selection = paths.len ? SELECTED_NOT : SELECTED_WHOLE;

	STRLIST_EACH(chosen, paths) {
		if (!*chosen || path_is_under(path, chosen))
			return SELECTED_WHOLE;
		if (!*path || path_is_under(chosen, path))
			selection = SELECTED_BELOW;
	}
	return selection;
}

bool pair_is_left_out(const struct entry *then, const struct entry *now)
{
	uint64_t then_flags = then ? then->flags : 0, now_flags = now ? now->flags : 0;

	/* A mount that has come or gone hides other files than those that were saved. */
	return (then_flags | now_flags) & ENTRY_LEFT_OUT ||
	       (then_flags ^ now_flags) & ENTRY_MOUNT_POINT;
}

bool pair_is_same(const struct entry *then, const struct entry *now)
{
	if (!then || !now || then->type != now->type || then->mode != now->mode)
		return false;
	/* Without contents to compare, size and time have to do. */
	if ((then->flags | now->flags) & ENTRY_UNSAVED)
		return then->size == now->size && then->mtime_sec == now->mtime_sec &&
		       then->mtime_nsec == now->mtime_nsec;
	return entry_same_content(then, now);
}

struct walk {
	const struct comparison *comparison;
	struct buf path;
	size_t visited;
	struct error *err;
};

static void change_visit(struct walk *walk, const struct entry *then, const struct entry *now)
{
	const char *path = walk->path.len ? walk->path.data : ".";

	walk->comparison->visit(walk->comparison->context, path, then, now);
	walk->visited++;
}

static int pair_compare(struct walk *walk, const struct entry *then, const struct entry *now);

static int folders_compare(struct walk *walk, const struct entry *then, const struct entry *now)
{
	struct objects *objects = walk->comparison->objects;
	AUTO(tree_reader_free) struct tree_reader first = tree_read(objects, then);
	AUTO(tree_reader_free) struct tree_reader second = tree_read(objects, now);
	const struct entry *a, *b;
	int ret = 0;

	while (!ret && tree_next_pair(&first, &second, &a, &b)) {
		size_t len = path_push(&walk->path, a ? a->name : b->name);

		ret = pair_compare(walk, a, b);
		buf_truncate(&walk->path, len);
	}
	if (ret || (!first.failure && !second.failure))
		return ret;
	ret = first.failure ? first.failure : second.failure;
	return error_set(walk->err, ret, "cannot list the folder %s: %s",
			 walk->path.len ? walk->path.data : "of the workspace",
			 cipher_problem(ret));
}

static int pair_compare(struct walk *walk, const struct entry *then, const struct entry *now)
{
	enum selection selection = path_selection(walk->comparison->paths, buf_str(&walk->path));
	bool whole = selection == SELECTED_WHOLE;
	size_t visited = walk->visited;
	int ret;

	if (!selection || pair_is_left_out(then, now) || pair_is_same(then, now))
		return 0;
	if (whole && then && now &&
	    (!entry_is_folder(then) || !entry_is_folder(now) || then->mode != now->mode))
		change_visit(walk, then, now);
	if (then && now && (then->flags | now->flags) & ENTRY_UNSAVED)
		return 0;
	ret = folders_compare(walk, then, now);
	if (ret || !whole || (then && now) || walk->visited > visited)
		return ret;
	/* An added folder with only caches in it stays after an undo, so it is no change. */
	if (then || !entry_is_folder(now) || !now->content_len)
		change_visit(walk, then, now);
	return 0;
}

int compare_workspace(const struct comparison *comparison, const struct entry *then,
		      const struct entry *now, struct error *err)
{
	struct walk walk = { comparison, .err = err };
	int ret = pair_compare(&walk, then, now);

	buf_free(&walk.path);
	return ret;
}
