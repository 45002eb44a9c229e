/* The routes about the fleet itself: its health, hosts, alerts and policies, and the audit log. */
#pragma once

#include "dashboards/console/server.h"

int fleet_healthz(struct exchange *exchange);
int fleet_health(struct exchange *exchange);
int fleet_metrics(struct exchange *exchange);
int fleet_hosts(struct exchange *exchange);
int fleet_host(struct exchange *exchange);
int fleet_revoke(struct exchange *exchange);
int fleet_alerts(struct exchange *exchange);
int fleet_close_alert(struct exchange *exchange);
int fleet_policies(struct exchange *exchange);
int fleet_audit(struct exchange *exchange);
