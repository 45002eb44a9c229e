/* The message by which the hub's link hands in the host's labels and a signed policy. */
#pragma once

#include "collector/control/operation.h"

operation_handler order_policy;
