/* Serves the requests of common/protocol/snapshot_client.h, by handing them to the worker. */
#pragma once

#include "collector/control/operation.h"

operation_handler order_snapshot_job;
