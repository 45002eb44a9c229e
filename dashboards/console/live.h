/* The routes that go to the collector: what is open now, and people's orders. */
#pragma once

#include "dashboards/console/server.h"

/* Sends a message without members. -ECONNREFUSED if no collector runs, -ETIMEDOUT if it is silent.
 */
int live_ask(struct exchange *exchange, enum message_type type, cJSON **reply);

int live_session(struct exchange *exchange);
int live_sandboxes(struct exchange *exchange);
int live_sandbox(struct exchange *exchange);
int live_requests(struct exchange *exchange);
int live_request(struct exchange *exchange);
int live_answer(struct exchange *exchange);
int live_command(struct exchange *exchange);
int live_annotate(struct exchange *exchange);
