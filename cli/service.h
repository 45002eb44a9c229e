#pragma once

#include "common/protocol/config.h"

/* Checks the sections of the configuration that "cgwarden service" would run. */
int service_check(const char *state, const struct config *config, struct error *err);
/* Keeps the uid, to read root's files, but no capability and no way to regain one. */
int capabilities_drop(struct error *err);
