#include "rules/sigma/operands.h"

#include "common/base/text.h"

#define HOST_BYTES "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-"

/* Appends the real path, if the operand or its folder is one of the event's links. */
static bool operand_follow(const struct event *event, const char *operand, struct buf *path)
{
	const char *slash = strrchr(operand, '/'), *folder = NULL;
	struct strlist targets = event->links.real;

	STRLIST_EACH(given, event->links.given) {
		const char *target = words_shift(&targets);

		if (target && streq(given, operand)) {
			path_join(path, "/", target);
			return true;
		}
		if (slash && skip_prefix(operand, given) == slash + 1)
			folder = target;
	}
	if (folder)
		path_join(path, folder, slash + 1);
	return folder;
}

void operands_as_paths(const struct event *event, const struct command *command,
		       const char *directory, const char *workspace, enum operand_place place,
		       struct buf *paths)
{
	AUTO(buf_free) struct buf path = { 0 };
	AUTO(buf_free) struct buf inside = { 0 };

	/* Another host has other folders, and shell text may have changed its own. */
	if (command->remote || command->has_own_exec)
		return;
	if (workspace || directory)
		path_join(&inside, "/", workspace ? workspace : directory);
	STRLIST_EACH(operand, command->usage.operands) {
		if (!*operand || (*operand != '/' && !directory))
			continue;
		buf_truncate(&path, 0);
		/* A well-known name such as /lib still matters where it is a link. */
		if (operand_follow(event, operand, &path) && place == OPERANDS_ANYWHERE) {
			strlist_add(paths, path.data);
			buf_truncate(&path, 0);
		}
		if (!path.len)
			path_join(&path, directory ? directory : "/", operand);

		bool is_inside = inside.len > 1 && path_is_under(path.data, inside.data);

		if (place == OPERANDS_ANYWHERE || (place == OPERANDS_OUTSIDE && !is_inside))
			strlist_add(paths, path.data);
		if (place != OPERANDS_IN_WORKSPACE || !workspace)
			continue;
		if (path_is_under(inside.data, path.data))
			strlist_add(paths, ".");
		else if (is_inside)
			strlist_add(paths, path.data + inside.len + 1);
	}
}

bool urls_are_known(struct strlist words, const struct sigma_context *context)
{
	bool any = false;

	if (!context->knows_host)
		return false;
	STRLIST_EACH(word, words) {
		for (const char *at = word; (at = strstr(at, "://")); any = true) {
			bool secure = at > word && at[-1] == 's';
			size_t len = strspn(at += 3, HOST_BYTES);
			AUTO(free) char *host = xstrndup(at, len);
			char *end = (char *)at + len;
			long port = secure ? 443 : 80;

			if (*end == ':')
				port = strtol(end + 1, &end, 10);
			/* After anything else, as in "known.org@other.org", the host is another. */
			if (!strchr("/ ", *end) || !context->knows_host(context->owner, host, port))
				return false;
		}
	}
	return any;
}
