#include "common/base/utf16.h"

#include <iconv.h>

const char *utf16_encoding(const struct buf *start)
{
	if (start->len < 2)
		return NULL;
	if (!memcmp(start->data, "\xff\xfe", 2) || !memcmp(start->data, "{\0", 2))
		return "UTF-16LE";
	if (!memcmp(start->data, "\xfe\xff", 2) || !memcmp(start->data, "\0{", 2))
		return "UTF-16BE";
	return NULL;
}

int utf16_convert(const char *encoding, struct buf *wide, struct buf *out)
{
	iconv_t converter = iconv_open("UTF-8", encoding);
	size_t left = wide->len, room = 2 * left;
	char *from = wide->data, *to = buf_reserve(out, room);

	if ((intptr_t)converter == -1)
		return -errno;

	bool broken = iconv(converter, &from, &left, &to, &room) == (size_t)-1 && errno == EILSEQ;

	iconv_close(converter);
	buf_truncate(out, to - out->data);
	buf_drop(wide, wide->len - left);
	return broken ? -EILSEQ : 0;
}

int utf16_decode(const char *name, struct buf *text, struct error *err)
{
	const char *encoding = utf16_encoding(text);

	if (!encoding)
		return 0;

	AUTO(buf_free) struct buf wide = *text;

	*text = (struct buf){ 0 };
	if (skip_prefix(wide.data, "\xff\xfe") || skip_prefix(wide.data, "\xfe\xff"))
		buf_drop(&wide, 2);
	if (utf16_convert(encoding, &wide, text) || wide.len)
		return error_set(err, -EINVAL, "%s: not valid UTF-16; save the file as UTF-8",
				 name);
	return 0;
}
