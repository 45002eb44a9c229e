/* Who may ask: the Host and Origin checks, tokens and roles, and the limit on wrong tokens. */
#pragma once

#include "dashboards/console/server.h"

/* These refuse with -EPERM, -ENOKEY (no good token) or -EAGAIN (too many wrong ones). */
int guard_origin(struct exchange *exchange);
int guard_token(struct exchange *exchange, enum role needed);
/* After guard_token(), for a route of which a part needs more. */
int guard_role(struct exchange *exchange, enum role needed);
bool guard_find_token(const struct console *console, const char *secret, struct token *token);
