/*
 * Who may do what on the hub. A token, or a person's session, has grants: each is a role on the
 * hosts that have certain labels. A host on which the caller has no role does not exist for them,
 * so every query that reads for a caller goes through the SQL function hosts_for(), or role_on().
 */
#pragma once

#include "hub/server/visit.h"

/* The grants of the command line, which has the database itself. */
#define ALL_GRANTS "[{\"role\":\"operator\",\"labels\":{}}]"

/* Sets the caller, with their strongest role on any host, and the grants. */
int access_admit(struct visit *visit, enum role needed);

/* Each sets visit->host, if the caller has the route's role on it. */
int access_host_named(struct visit *visit, const char *name);
/* For a record's id, which is also a request's. what is its name in the refusal. */
int access_host_of_record(struct visit *visit, const char *what, const char *id);
int access_host_of_alert(struct visit *visit, const char *id);
/*
 * By id, or by a name that only one host has; the parameter "host" narrows it. This one also sets
 * visit->sandbox.
 */
int access_host_of_sandbox(struct visit *visit, const char *sandbox);

/* The client's address, in the visit's arena. */
const char *visit_address(struct visit *visit);
/* Notes in the audit log that the visit was refused with its present error, and returns code. */
int audit_refusal(struct visit *visit, const char *actor, int code);
