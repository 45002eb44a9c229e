/* GET /metrics, in Prometheus's text format. */
#pragma once

#include "dashboards/console/server.h"

int metrics_scrape(struct exchange *exchange);
