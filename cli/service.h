#pragma once

#include "common/config.h"

/* Checks the sections of the configuration that "cgwarden service" would run. */
int service_check(const char *state, const struct config *config, struct error *err);
