/* GET stream: records as server-sent events. It ends with its token, its client or the console. */
#pragma once

#include "dashboards/console/server.h"

int stream_open(struct exchange *exchange);
