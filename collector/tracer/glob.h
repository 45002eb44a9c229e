/* Globs as the kernel program runs them: see struct pattern, and glob_match_path() for the rules.
 */
#pragma once

#include "bpf-progs/shared.h"

#define GLOB_BYTES_MAX (GLOB_WORDS * 64 - 1) /* not counting stars */

/* Fills all but the gates. -ENAMETOOLONG if the glob has too many bytes. */
int glob_compile(const char *glob, struct pattern *pattern);
