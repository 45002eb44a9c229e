/* The messages by which people look, answer and intervene. */
#pragma once

#include "collector/control/operation.h"

operation_handler order_status, order_ps, order_pending, order_approve, order_deny, order_suspend,
	order_resume, order_kill, order_annotate, order_reload, order_sync;
