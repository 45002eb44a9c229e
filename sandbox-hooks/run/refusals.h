/*
 * The file from which a sandbox learns why a call was refused, a line for each. It is named by
 * CGWARDEN_REFUSALS, and lies in memory where it can, because then the collector writes it before
 * the call returns.
 */
#pragma once

#include <sys/types.h>

#include "common/base/util.h"

struct refusals {
	char *path; /* NULL if no such file could be made */
	int fd;
	bool delegated; /* the collector writes it */
};

void refusals_create(struct refusals *refusals, uid_t reader);
void refusals_add(const struct refusals *refusals, const char *line);
void refusals_remove(struct refusals *refusals);
