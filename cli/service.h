/* The service: the collector's child that faces the network, with the exporters and the console. */
#pragma once

#include "cli/service_user.h"
#include "common/protocol/config.h"

/* Checks the sections of the configuration that "cgwarden service" would run. */
int service_check(const char *state, const struct config *config, struct error *err);
