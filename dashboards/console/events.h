/* GET events: a page of records. */
#pragma once

#include "dashboards/console/server.h"

int events_page(struct exchange *exchange);
/* The same from another journal or a bundle. */
int events_page_from(struct exchange *exchange, const char *path);
