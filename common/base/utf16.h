/* Text that a Windows editor or shell saved. Everything else in cgwarden takes UTF-8. */
#pragma once

#include "common/base/buf.h"

/* "UTF-16LE" or "UTF-16BE" if the text begins with a byte-order mark or a brace in it; or NULL. */
const char *utf16_encoding(const struct buf *start);
/*
 * Moves the whole characters of wide to the end of out, as UTF-8. A character that is not complete
 * stays in wide, for more to be added. -EILSEQ if the text is broken.
 */
int utf16_convert(const char *encoding, struct buf *wide, struct buf *out);
/* Turns a whole text into UTF-8 if it is UTF-16. name is for the error. */
int utf16_decode(const char *name, struct buf *text, struct error *err);
