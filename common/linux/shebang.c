#include "common/linux/shebang.h"

#define BLANKS " \t"

static bool is_blank(char c)
{
	return c == ' ' || c == '\t';
}

bool shebang_parse(const void *head, size_t len, struct shebang *out)
{
	char line[SHEBANG_HEAD + 1] = { 0 };
	char *name, *rest, *end;

	if (len < 2 || memcmp(head, "#!", 2) != 0)
		return false;
	memcpy(line, head, MIN(len, SHEBANG_HEAD));
	name = line + 2 + strspn(line + 2, BLANKS);
	end = strchr(line, '\n');
	if (!end) {
		/* An overlong argument is cut, but an interpreter's name that may be is refused. */
		if (name + strcspn(name, BLANKS) == line + SHEBANG_HEAD)
			return false;
		end = line + SHEBANG_HEAD - 1;
	}
	while (is_blank(end[-1]))
		end--;
	if (name >= end)
		return false;
	*end = '\0';

	rest = name + strcspn(name, BLANKS);
	*out = (struct shebang){ .has_argument = *rest != '\0' };
	memcpy(out->interpreter, name, rest - name);
	rest += strspn(rest, BLANKS);
	memcpy(out->argument, rest, strlen(rest));
	return true;
}

void shebang_rewrite_argv(const struct shebang *shebang, const char *script, struct buf *argv)
{
	size_t first = argv->len ? strlen(argv->data) + 1 : 0;
	struct buf rewritten = { 0 };

	strlist_add(&rewritten, shebang->interpreter);
	if (shebang->has_argument)
		strlist_add(&rewritten, shebang->argument);
	strlist_add(&rewritten, script);
	if (argv->len > first)
		buf_add(&rewritten, argv->data + first, argv->len - first);
	buf_free(argv);
	*argv = rewritten;
}
