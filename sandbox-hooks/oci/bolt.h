/*
 * Reads one value out of a bbolt file, the database of Podman before 4.8, for which there is no C
 * library. The file is a B+ tree of pages, in the machine's byte order; a bucket is a tree within
 * it.
 */
#pragma once

#include "common/base/buf.h"

/*
 * keys names the buckets, outermost first, and then the value; it ends with NULL. The value is
 * appended to out. -ENOENT if there is none, and -EBADMSG if the file is damaged or no bbolt file.
 */
int bolt_get(const void *file, size_t size, const char *const *keys, struct buf *out);
