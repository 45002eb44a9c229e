/* The hub's side of docs/hub-protocol.md, but for reports, which have a file of their own. */
#pragma once

#include "hub/server/visit.h"

#define LINK_PATH "/link/v1"

/* Checks the signature, and sets visit->host and how large the body may be. */
int link_admit(struct visit *visit, const struct route *route);
/* Whether the body is the one that was signed. */
int link_check_body(struct visit *visit);

int link_enrol(struct exchange *exchange);
int link_report(struct exchange *exchange);
int link_poll(struct exchange *exchange);
int link_result(struct exchange *exchange);
int link_policy(struct exchange *exchange);
int link_bundle(struct exchange *exchange);
