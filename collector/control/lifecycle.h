/* The messages that start, change and end sandboxes, and that pass their listeners on. */
#pragma once

#include "collector/control/operation.h"

operation_handler lifecycle_create, lifecycle_watch, lifecycle_unwatch, lifecycle_container,
	lifecycle_set, lifecycle_listener, lifecycle_keep, lifecycle_attach, lifecycle_finish;
