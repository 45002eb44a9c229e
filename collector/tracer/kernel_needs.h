/* What the programs need of a kernel, so that a refusal can name what is missing. */
#pragma once

#include "common/base/buf.h"

/* Whether the kernel's BTF has a type, function or constant of that name. */
bool btf_names(const struct buf *btf, const char *name);
/*
 * Appends each need that the kernel's BTF shows no sign of, and how to get it. A kernel may rename
 * these things, so this only explains a load that has failed, and never prevents one.
 */
void kernel_lacks(const struct buf *btf, struct buf *out);
