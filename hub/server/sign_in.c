#include "hub/server/sign_in.h"

#include "dashboards/console/guard.h"
#include "hub/server/access.h"
#include "hub/server/provider.h"

#define SECRET_DIGITS 64

int sign_in_provider(struct exchange *exchange)
{
	json_open(&exchange->out, NULL);
	json_bool(&exchange->out, "hub", true);
	json_str(&exchange->out, "issuer", visit_of(exchange)->hub->settings.oidc.issuer);
	json_close(&exchange->out);
	return 0;
}

static int sign_in_prepare(struct visit *visit, const char *secret, struct sign_in *sign_in)
{
	struct hub *hub = visit->hub;

	*sign_in = (struct sign_in){
		.oidc = &hub->settings.oidc,
		.redirect_uri = arena_printf(&visit->arena, "%s/", hub->console.settings.url.data),
		.secret = secret,
	};
	if (!sign_in->oidc->issuer)
		return error_set(&visit->exchange.error, -ENOENT,
				 "this hub's configuration has no oidc section; use a token");
	return 0;
}

int sign_in_start(struct exchange *exchange)
{
	AUTO(buf_free) struct buf url = { 0 };
	char secret[SECRET_DIGITS + 1];
	struct sign_in sign_in;
	int code;

	random_hex(secret, SECRET_DIGITS);
	code = sign_in_prepare(visit_of(exchange), secret, &sign_in);
	if (!code)
		code = provider_address(&sign_in, &url, &exchange->error);
	if (code)
		return code;
	json_open(&exchange->out, NULL);
	json_str(&exchange->out, "url", url.data);
	json_str(&exchange->out, "redirect_uri", sign_in.redirect_uri);
	json_str(&exchange->out, "secret", secret);
	json_close(&exchange->out);
	return 0;
}

/* Some providers send a single group as a string. */
static bool is_member(const cJSON *groups, const char *group)
{
	const cJSON *item;

	if (!cJSON_IsArray(groups))
		return streq(cJSON_GetStringValue(groups), group);
	cJSON_ArrayForEach(item, groups) {
		if (streq(cJSON_GetStringValue(item), group))
			return true;
	}
	return false;
}

static int session_start(struct visit *visit, const cJSON *claims, const char *name)
{
	const struct oidc_settings *oidc = &visit->hub->settings.oidc;
	const cJSON *verified = json_get(claims, "email_verified");
	struct exchange *exchange = &visit->exchange;
	AUTO(buf_free) struct buf grants = { 0 }, known = { 0 };
	char secret[TOKEN_SECRET_SIZE];
	struct error *err = &exchange->error;
	struct token token;
	int code;

	if (!name || !caller_name_valid(name, CALLER_NAME_MAX))
		return error_set(
			err, -EPERM,
			"the provider sends no name in \"%s\"; see oidc.name_claim and scopes",
			oidc->name_claim);
	/* Anybody could have typed that address in. */
	if (streq(oidc->name_claim, "email") &&
	    (cJSON_IsFalse(verified) || streq(cJSON_GetStringValue(verified), "false")))
		return error_set(err, -EPERM, "the provider has not verified the address %s", name);
	json_open_array(&grants, NULL);
	for (size_t i = 0; i < oidc->role_count; i++) {
		if (is_member(json_get(claims, oidc->groups_claim), oidc->roles[i].group))
			json_raw(&grants, NULL, oidc->roles[i].grant);
	}
	json_close_array(&grants);
	if (streq(grants.data, "[]"))
		return error_set(
			err, -EPERM,
			"%s is in no group that has a role here; see oidc.roles and groups_claim",
			name);

	/* Only its secret and its hash are used. */
	code = token_mint("session", ROLE_VIEWER, oidc->session_ns, &token, secret, err);
	if (!code)
		code = db_get(visit->db, "select start_session($1, $2, $3, $4, $5, $6, $7)",
			      VALUES(oidc->issuer, json_get_str(claims, "sub"), name, token.hash,
				     grants.data, NUMBER(oidc->session_ns / NS_PER_SEC),
				     visit_address(visit)),
			      &known, err);
	if (code)
		return code;
	json_open(&exchange->out, NULL);
	json_str(&exchange->out, "name", known.data);
	json_str(&exchange->out, "token", secret);
	json_close(&exchange->out);
	return 0;
}

int sign_in_finish(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);
	AUTO(cJSON_Delete) cJSON *body = NULL;
	AUTO(cJSON_Delete) cJSON *claims = NULL;
	int code = exchange_parse_body(exchange, &body);
	struct sign_in sign_in;
	const char *name;

	if (!code)
		code = sign_in_prepare(visit, json_get_str(body, "secret"), &sign_in);
	if (code)
		return code;
	if (strlen(sign_in.secret ?: "") != SECRET_DIGITS || !json_get_str(body, "code"))
		return error_set(&exchange->error, -EINVAL,
				 "the body needs the secret from /auth/start, a code and a state");
	code = provider_redeem(&sign_in, json_get_str(body, "code"), json_get_str(body, "state"),
			       &claims, &exchange->error);
	name = json_get_str(claims, sign_in.oidc->name_claim);
	if (!code)
		code = session_start(visit, claims, name);
	/* A stranger can fail as often as they like, and must not fill the audit log that way. */
	if (code == -EPERM && !guard_note_failure(exchange))
		return audit_refusal(
			visit, name && caller_name_valid(name, CALLER_NAME_MAX) ? name : "somebody",
			code);
	return code;
}

/* A token that was made on the command line stays: a bot may have it too. */
int sign_out(struct exchange *exchange)
{
	struct visit *visit = visit_of(exchange);

	buf_add_str(&exchange->out, "{\"ok\":true}");
	return db_query(visit->db,
			"with ended as (delete from tokens where hash = $1 and is_session "
			"               returning name) "
			"insert into audit (actor, address, action) "
			"select name, $2, 'sign-out' from ended",
			VALUES(exchange->caller.hash, visit_address(visit)), NULL,
			&exchange->error);
}
