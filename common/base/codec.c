#include "common/base/codec.h"

void codec_number(struct codec *codec, int64_t *value)
{
	if (codec->out)
		buf_add_varint(codec->out, (uint64_t)*value);
	else
		*value = (int64_t)cursor_varint(&codec->in);
}

void codec_flag(struct codec *codec, bool *value)
{
	int64_t number = codec->out && *value;

	codec_number(codec, &number);
	*value = number;
}

void codec_blob(struct codec *codec, const char **data, size_t *len)
{
	const void *found;

	if (codec->out) {
		buf_add_blob(codec->out, *data, *len);
		return;
	}
	found = cursor_blob(&codec->in, len);
	*data = NULL;
	if (!found)
		*len = 0;
	/* The arena's memory is zeroed, so the extra byte ends a text. */
	if (*len)
		*data = memcpy(arena_alloc(codec->arena, *len + 1), found, *len);
}

void codec_text(struct codec *codec, const char **text)
{
	size_t len = codec->out && *text ? strlen(*text) : 0;

	codec_blob(codec, text, &len);
}

void codec_list(struct codec *codec, struct strlist *list)
{
	codec_blob(codec, &list->data, &list->len);
}
