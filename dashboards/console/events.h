/* GET events: a page of records. */
#pragma once

#include "dashboards/console/server.h"

int events_page(struct exchange *exchange);
