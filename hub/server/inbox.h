/* The routes for requests: those that are open on the caller's hosts, and their answers. */
#pragma once

#include "dashboards/console/server.h"

int inbox_session(struct exchange *exchange);
int inbox_requests(struct exchange *exchange);
int inbox_request(struct exchange *exchange);
int inbox_answers(struct exchange *exchange);
int inbox_answer(struct exchange *exchange);
