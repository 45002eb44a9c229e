/* The "#!" line, read as the kernel reads it, so that a gate can say what an exec will start. */
#pragma once

#include "common/base/buf.h"

#define SHEBANG_HEAD 256 /* the kernel looks at no more of a file than this */
#define SHEBANG_DEPTH 5 /* scripts in a row; one more is ELOOP */

struct shebang {
	char interpreter[SHEBANG_HEAD];
	char argument[SHEBANG_HEAD]; /* the rest of the line is one argument */
	bool has_argument;
};

/* head is the start of a file. False if the kernel would not run it as a script. */
bool shebang_parse(const void *head, size_t len, struct shebang *out);
/*
 * Turns the caller's argv, a strlist, into the interpreter's: its name, its argument, the script
 * as it was named, and all but the first of the old ones.
 */
void shebang_rewrite_argv(const struct shebang *shebang, const char *script, struct buf *argv);
