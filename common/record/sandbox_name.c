#include "common/record/sandbox_name.h"

bool container_id_is_long(const char *id)
{
	return id && strspn(id, "0123456789abcdef") == CONTAINER_ID_DIGITS &&
	       !id[CONTAINER_ID_DIGITS];
}

const char *container_short_id(struct arena *arena, const char *id)
{
	if (!container_id_is_long(id))
		return NULL;
	return arena_strndup(arena, id, CONTAINER_SHORT_ID_DIGITS);
}

bool container_short_id_fits(const char *short_id, const char *word)
{
	return short_id && strncmp(short_id, word, CONTAINER_SHORT_ID_DIGITS) == 0 &&
	       (strlen(word) == CONTAINER_SHORT_ID_DIGITS || container_id_is_long(word));
}

bool sandbox_is_called(const struct sandbox_info *sandbox, const char *word)
{
	const char *container = sandbox ? sandbox->container.id : NULL;

	if (sandbox && (streq(sandbox->id, word) || streq(sandbox->name, word)))
		return true;
	return container_short_id_fits(container, word) && container_id_is_long(container) &&
	       skip_prefix(container, word);
}
