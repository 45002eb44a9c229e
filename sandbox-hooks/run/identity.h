/* Who the command runs as: the person who typed it, also through sudo, unless --user says else. */
#pragma once

#include <sys/types.h>

#include "common/base/buf.h"

struct identity {
	bool changes; /* false: the command stays who we are */
	bool undoes_sudo;
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
	struct buf environment; /* a strlist of "NAME=VALUE" to set */
};

/* user is a name, a number, either with ":GROUP", or NULL. */
int identity_find(const char *user, struct identity *identity, struct error *err);
/* Opens no file, so it works under any filter. */
int identity_assume(const struct identity *identity);
void identity_free(struct identity *identity);

static inline void identity_free_auto(struct identity *identity)
{
	identity_free(identity);
}
