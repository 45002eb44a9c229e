#include "hub/server/routes.h"

#include "common/base/file.h"
#include "dashboards/console/routes.h"
#include "hub/server/fleet.h"
#include "hub/server/inbox.h"
#include "hub/server/link.h"
#include "hub/server/records.h"
#include "hub/server/sandboxes.h"
#include "hub/server/sign_in.h"

static int get_own_openapi(struct exchange *exchange)
{
	const struct embedded *file = embedded_find("hub/server/openapi.yaml");

	exchange->type = "application/yaml";
	buf_add(&exchange->out, file->data, file->len);
	return 0;
}

static int refuse_workspace(struct exchange *exchange)
{
	return error_set(&exchange->error, -EPERM,
			 "a hub neither reads nor changes a workspace; use \"cgwarden diff\" and "
			 "\"cgwarden undo\" on the host, or its own console");
}

const struct route hub_routes[] = {
	/* These come first, since they are nearly all of the traffic. link_admit() guards them. */
	{ "POST", LINK_PATH "/poll", link_poll },
	{ "POST", LINK_PATH "/report", link_report },
	{ "POST", LINK_PATH "/results/*", link_result },
	{ "POST", LINK_PATH "/policy", link_policy },
	{ "POST", LINK_PATH "/bundles/*", link_bundle },
	{ "POST", LINK_PATH "/enrol", link_enrol, .open = true },

	{ "GET", "/", route_static, .open = true },
	{ "GET", "/web/*", route_static, .open = true },
	{ "GET", "/healthz", fleet_healthz, .open = true },
	{ "GET", SIGN_IN_PATH "/provider", sign_in_provider, .open = true },
	{ "POST", SIGN_IN_PATH "/start", sign_in_start, .open = true },
	{ "POST", SIGN_IN_PATH "/finish", sign_in_finish, .open = true },

	{ "GET", "/metrics", fleet_metrics, ROLE_VIEWER },
	{ "GET", API "/openapi.yaml", route_openapi, ROLE_VIEWER },
	{ "GET", API "/hub.yaml", get_own_openapi, ROLE_VIEWER },
	{ "GET", API "/session", inbox_session, ROLE_VIEWER },
	{ "POST", API "/session/end", sign_out, ROLE_VIEWER },
	{ "GET", API "/health", fleet_health, ROLE_VIEWER },
	{ "GET", API "/events", records_page, ROLE_VIEWER },
	{ "POST", API "/events/*/annotate", records_annotate, ROLE_APPROVER },
	{ "GET", API "/stream", records_stream, ROLE_VIEWER },
	{ "GET", API "/answers", inbox_answers, ROLE_VIEWER },
	{ "GET", API "/requests", inbox_requests, ROLE_VIEWER },
	{ "GET", API "/requests/*", inbox_request, ROLE_VIEWER },
	{ "POST", API "/requests/*/approve", inbox_answer, ROLE_APPROVER },
	{ "POST", API "/requests/*/deny", inbox_answer, ROLE_APPROVER },
	{ "GET", API "/sandboxes", sandboxes_list, ROLE_VIEWER },
	{ "GET", API "/sandboxes/*", sandboxes_get, ROLE_VIEWER },
	{ "GET", API "/sandboxes/*/story", sandboxes_story, ROLE_VIEWER },
	{ "GET", API "/sandboxes/*/report", sandboxes_report, ROLE_VIEWER },
	{ "GET", API "/sandboxes/*/bundle", sandboxes_bundle, ROLE_VIEWER },
	{ "GET", API "/sandboxes/*/snapshots", sandboxes_relay, ROLE_VIEWER },
	{ "GET", API "/sandboxes/*/diff", refuse_workspace, ROLE_VIEWER },
	{ "POST", API "/sandboxes/*/undo", refuse_workspace, ROLE_OPERATOR },
	{ "POST", API "/sandboxes/*/suspend", sandboxes_relay, ROLE_OPERATOR },
	{ "POST", API "/sandboxes/*/resume", sandboxes_relay, ROLE_OPERATOR },
	{ "POST", API "/sandboxes/*/kill", sandboxes_relay, ROLE_OPERATOR },
	{ "GET", API "/hosts", fleet_hosts, ROLE_VIEWER },
	{ "GET", API "/hosts/*", fleet_host, ROLE_VIEWER },
	{ "POST", API "/hosts/*/revoke", fleet_revoke, ROLE_OPERATOR },
	{ "GET", API "/alerts", fleet_alerts, ROLE_VIEWER },
	{ "POST", API "/alerts/*/close", fleet_close_alert, ROLE_OPERATOR },
	{ "GET", API "/policies", fleet_policies, ROLE_VIEWER },
	{ "GET", API "/audit", fleet_audit, ROLE_OPERATOR },
	{ .method = NULL },
};
