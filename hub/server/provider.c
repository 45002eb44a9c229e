#include "hub/server/provider.h"

#include <curl/curl.h>

#include "common/base/sha256.h"
#include "common/protocol/jwt.h"
#include "dashboards/console/server.h"

#define TIMEOUT_S 10L

DEFINE_AUTO(CURL *, curl_easy_cleanup)

struct question {
	const char *url;
	const char *form; /* makes it a POST, as the client */
	const char *bearer;
};

static size_t on_data(char *data, UNUSED size_t one, size_t len, void *context)
{
	struct buf *reply = context;

	if (reply->len + len > JWKS_MAX)
		return 0;
	buf_add(reply, data, len);
	return len;
}

/* The id and the secret are escaped before they go into the header (RFC 6749, 2.3.1). */
static void client_authenticate(CURL *curl, const struct oidc_settings *oidc)
{
	AUTO(buf_free) struct buf pair = { 0 };

	url_add_escaped(&pair, oidc->client_id);
	buf_add_char(&pair, ':');
	url_add_escaped(&pair, oidc->client_secret);
	curl_easy_setopt(curl, CURLOPT_USERPWD, pair.data);
}

/* Redirects are not followed: they would carry the secrets along. */
static int provider_ask(const struct oidc_settings *oidc, struct question question, cJSON **reply,
			struct error *err)
{
	AUTO(curl_easy_cleanup) CURL *curl = curl_easy_init();
	AUTO(cJSON_Delete) cJSON *parsed = NULL;
	AUTO(buf_free) struct buf text = { 0 };
	char cause[CURL_ERROR_SIZE] = "";
	long status = 0;

	curl_easy_setopt(curl, CURLOPT_URL, question.url);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, TIMEOUT_S);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "cgwarden-hub/" CGWARDEN_VERSION);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, &text);
	/* Plain HTTP is only ever to this machine, and a proxy would take it elsewhere. */
	if (!skip_prefix(question.url, "https://"))
		curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
	if (oidc->ca_file)
		curl_easy_setopt(curl, CURLOPT_CAINFO, oidc->ca_file);
	if (question.form)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, question.form);
	if (question.form && oidc->client_secret)
		client_authenticate(curl, oidc);
	if (question.bearer) {
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, question.bearer);
	}
	if (curl_easy_perform(curl))
		return error_set(err, -ECONNREFUSED, "the hub cannot reach %s: %s", question.url,
				 cause);
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
	json_parse(buf_str(&text), text.len, &parsed, NULL);
	if (question.form && status >= 400 && status < 500)
		return error_set(err, -EPERM, "the provider refuses this sign-in: %s (status %ld)",
				 json_get_str(parsed, "error") ?: "it gives no cause", status);
	if (status != 200 || !cJSON_IsObject(parsed))
		return error_set(err, -ECONNREFUSED,
				 "%s answers with status %ld, and no JSON to use", question.url,
				 status);
	*reply = MOVE(parsed);
	return 0;
}

/* Asked anew for each sign-in, as the keys are, so a change at the provider holds at once. */
static int provider_discover(const struct oidc_settings *oidc, cJSON **out, struct error *err)
{
	static const char *const endpoints[] = { "authorization_endpoint", "token_endpoint",
						 "jwks_uri" };
	int len = (int)strlen(oidc->issuer);
	AUTO(free)
	char *url = xprintf("%.*s/.well-known/openid-configuration",
			    len - (oidc->issuer[len - 1] == '/'), oidc->issuer);
	AUTO(cJSON_Delete) cJSON *description = NULL;
	int code = provider_ask(oidc, (struct question){ .url = url }, &description, err);

	if (code)
		return code;
	if (!streq(json_get_str(description, "issuer"), oidc->issuer))
		return error_set(err, -ECONNREFUSED,
				 "the provider calls itself \"%s\"; oidc.issuer must be just that",
				 json_get_str(description, "issuer") ?: "");
	for (size_t i = 0; i < ARRAY_SIZE(endpoints); i++) {
		if (!url_is_protected(json_get_str(description, endpoints[i]) ?: ""))
			return error_set(err, -ECONNREFUSED, "the provider's %s is not https",
					 endpoints[i]);
	}
	*out = MOVE(description);
	return 0;
}

static void hash_add(struct buf *out, const char *text)
{
	uint8_t hash[HASH_SIZE];

	sha256(text, strlen(text), hash);
	base64url_add(out, hash, sizeof(hash));
}

/* The caller frees it. */
static char *derive(const struct sign_in *sign_in, const char *purpose)
{
	AUTO(free) char *text = xprintf("%s %s", purpose, sign_in->secret);
	struct buf out = { 0 };

	hash_add(&out, text);
	return buf_take(&out);
}

static void field_add(struct buf *form, const char *name, const char *value)
{
	buf_printf(form, "&%s=", name);
	url_add_escaped(form, value);
}

int provider_address(const struct sign_in *sign_in, struct buf *url, struct error *err)
{
	AUTO(free) char *verifier = derive(sign_in, "verifier");
	AUTO(free) char *state = derive(sign_in, "state");
	AUTO(free) char *nonce = derive(sign_in, "nonce");
	AUTO(cJSON_Delete) cJSON *description = NULL;
	int code = provider_discover(sign_in->oidc, &description, err);
	const char *endpoint = json_get_str(description, "authorization_endpoint");

	if (code)
		return code;
	buf_printf(url, "%s%cresponse_type=code", endpoint, strchr(endpoint, '?') ? '&' : '?');
	field_add(url, "client_id", sign_in->oidc->client_id);
	field_add(url, "redirect_uri", sign_in->redirect_uri);
	field_add(url, "scope", sign_in->oidc->scopes);
	field_add(url, "state", state);
	field_add(url, "nonce", nonce);
	buf_add_str(url, "&code_challenge_method=S256&code_challenge=");
	hash_add(url, verifier);
	return 0;
}

static int id_token_check(const struct sign_in *sign_in, const cJSON *description,
			  const char *token, cJSON **out, struct error *err)
{
	const struct oidc_settings *oidc = sign_in->oidc;
	const struct question question = { .url = json_get_str(description, "jwks_uri") };
	struct jwt_issuer issuer = { .issuer = oidc->issuer, .audience = oidc->client_id };
	AUTO(free) char *nonce = derive(sign_in, "nonce");
	AUTO(cJSON_Delete) cJSON *keys = NULL;
	AUTO(cJSON_Delete) cJSON *claims = NULL;
	AUTO(buf_free) struct buf jwks = { 0 };
	int code = provider_ask(oidc, question, &keys, err);

	if (code)
		return code;
	json_value(&jwks, NULL, keys);
	issuer.jwks = jwks.data;
	if (jwt_verify(token, &issuer, 1, &claims, err))
		return error_prefix(err, -EPERM, "the provider's ID token");
	if (!streq(json_get_str(claims, "nonce"), nonce))
		return error_set(err, -EPERM, "the provider's ID token is from another sign-in");
	if (json_get(claims, "azp") && !streq(json_get_str(claims, "azp"), oidc->client_id))
		return error_set(err, -EPERM,
				 "the provider's ID token was given to another client");
	*out = MOVE(claims);
	return 0;
}

/* Many providers keep the ID token small, and tell names and groups only at this endpoint. */
static int claims_complete(const struct oidc_settings *oidc, struct question question,
			   cJSON *claims, struct error *err)
{
	AUTO(cJSON_Delete) cJSON *more = NULL;
	const cJSON *claim;
	int code;

	if ((json_get(claims, oidc->name_claim) && json_get(claims, oidc->groups_claim)) ||
	    !question.bearer || !url_is_protected(question.url ?: ""))
		return 0;
	code = provider_ask(oidc, question, &more, err);
	if (code)
		return code;
	if (!streq(json_get_str(more, "sub"), json_get_str(claims, "sub")))
		return error_set(err, -EPERM, "the provider's user info is about somebody else");
	cJSON_ArrayForEach(claim, more) {
		if (!json_get(claims, claim->string))
			cJSON_AddItemToObject(claims, claim->string, cJSON_Duplicate(claim, true));
	}
	return 0;
}

int provider_redeem(const struct sign_in *sign_in, const char *code, const char *state,
		    cJSON **claims, struct error *err)
{
	const struct oidc_settings *oidc = sign_in->oidc;
	AUTO(free) char *verifier = derive(sign_in, "verifier");
	AUTO(free) char *own_state = derive(sign_in, "state");
	AUTO(cJSON_Delete) cJSON *description = NULL;
	AUTO(cJSON_Delete) cJSON *tokens = NULL;
	AUTO(cJSON_Delete) cJSON *verified = NULL;
	AUTO(buf_free) struct buf form = { 0 };
	struct question question;
	int ret;

	if (!streq(state, own_state))
		return error_set(err, -EPERM, "this sign-in was not begun in this tab; try again");
	ret = provider_discover(oidc, &description, err);
	if (ret)
		return ret;
	buf_add_str(&form, "grant_type=authorization_code");
	field_add(&form, "code", code);
	field_add(&form, "client_id", oidc->client_id);
	field_add(&form, "redirect_uri", sign_in->redirect_uri);
	field_add(&form, "code_verifier", verifier);
	question = (struct question){ json_get_str(description, "token_endpoint"), form.data };
	ret = provider_ask(oidc, question, &tokens, err);
	if (!ret)
		ret = id_token_check(sign_in, description, json_get_str(tokens, "id_token") ?: "",
				     &verified, err);
	if (ret)
		return ret;
	question = (struct question){ .url = json_get_str(description, "userinfo_endpoint"),
				      .bearer = json_get_str(tokens, "access_token") };
	ret = claims_complete(oidc, question, verified, err);
	if (!ret)
		*claims = MOVE(verified);
	return ret;
}
