/* The route table. */
#pragma once

#include "dashboards/console/server.h"

extern const struct route routes[]; /* ends with a NULL method */

#define API "/api/v1"

/* The page's files and the API's description, which a hub serves too. */
int route_static(struct exchange *exchange);
int route_openapi(struct exchange *exchange);
