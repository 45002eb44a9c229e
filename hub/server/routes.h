/* The hub's route table: the host's API for the whole fleet, its own routes, and the link's. */
#pragma once

#include "dashboards/console/server.h"

extern const struct route hub_routes[]; /* ends with a NULL method */
