/* Who may ask: the Host and Origin checks, tokens and roles, and the limit on wrong tokens. */
#pragma once

#include "dashboards/console/server.h"

/* These refuse with -EPERM, -ENOKEY (no good token) or -EAGAIN (too many wrong ones). */
int guard_origin(struct exchange *exchange);
int guard_token(struct exchange *exchange, enum role needed);
/* Two parts of guard_token(), for the hub: setting exchange->secret, and counting a wrong one. */
int guard_bearer(struct exchange *exchange);
int guard_refuse_token(struct exchange *exchange, const char *cause);
/* Counts a wrong secret; true once its sender is over the limit. */
bool guard_note_failure(struct exchange *exchange);
/* After guard_token(), for a route of which a part needs more. */
int guard_role(struct exchange *exchange, enum role needed);
bool guard_find_token(const struct console *console, const char *secret, struct token *token);
