/* Facts about the host, from local files only: a name service could make the caller wait. */
#pragma once

#include <sys/types.h>

#include "common/base/buf.h"

#define HOST_PASSWD "/etc/passwd"

const char *host_boot_id(void);
/* The real path of this process's program, as it was when first asked for; "" if not known. */
const char *host_own_program(void);
/* NULL if the file has no such user. Names are cached for good, and only one thread may ask. */
const char *host_user(const char *passwd, uid_t uid);
/* Appends the user's name, or the number if there is none. */
void host_user_name(uid_t uid, struct buf *name);
int host_group_id(const char *name, gid_t *gid);
/* Tells the service manager, if there is one: "READY=1", "WATCHDOG=1". */
void host_notify(const char *message);
