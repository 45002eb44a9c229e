/* The route table. */
#pragma once

#include "dashboards/console/server.h"

extern const struct route routes[]; /* ends with a NULL method */
