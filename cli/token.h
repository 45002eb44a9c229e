/* What the commands that hand out tokens share. */
#pragma once

#include "dashboards/console/token.h"

/* -EPERM if the collector takes the caller for one of its sandboxes, which must not get a token. */
int token_refuse_sandbox(const char *state, struct error *err);
