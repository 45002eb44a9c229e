/*
 * The routes for a sandbox's snapshots. This process can read neither their key nor a workspace,
 * so the collector has a worker do each job.
 */
#pragma once

#include "dashboards/console/server.h"

int snapshot_route_list(struct exchange *exchange);
int snapshot_route_diff(struct exchange *exchange);
int snapshot_route_undo(struct exchange *exchange);
