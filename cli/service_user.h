/*
 * The user that the service runs as, and what it is given of the state folder: its group may read
 * the journal and write the sinks' cursors. The folders themselves stay root's.
 */
#pragma once

#include <sys/types.h>

#include "common/base/util.h"

#define SERVICE_USER "cgwarden-service"

struct service_user {
	uid_t uid;
	gid_t gid;
	bool named; /* false: SERVICE_USER does not exist, and these ids belong to nobody */
};

int service_user_find(struct service_user *user, struct error *err);
/* One sentence for a person, to be freed. */
char *service_user_describe(const struct service_user *user);

/* Whether that process, or one that it starts, has the capabilities to change its user. */
bool service_user_in_reach(pid_t pid);
/* Adds the user's group to ours, so that service_user_share() works without capabilities. */
int service_user_join_group(const struct service_user *user, struct error *err);
/* Can be repeated at any time, to take in the files that root has added since. */
int service_user_share(const struct service_user *user, const char *state, struct error *err);
/* For good, and without any capability. */
int service_user_become(const struct service_user *user, struct error *err);

/* Keeps the uid, to read its own files, but no capability and no way to regain one. */
int capabilities_drop(struct error *err);
