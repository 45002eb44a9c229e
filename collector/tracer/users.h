/* User names from /etc/passwd alone: a name service could make the collector wait on a network. */
#pragma once

#include <sys/stat.h>

#include "common/base/buf.h"
#include "common/base/table.h"

struct users {
	const char *file; /* NULL: /etc/passwd */
	struct table by_uid;
	struct arena names;
	struct stat read_as;
};

/* NULL for an unknown user. A name lives as long as users. */
const char *users_name(struct users *users, uint32_t uid);
void users_free(struct users *users);
