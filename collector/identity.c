#include "collector/identity.h"

#include "common/protocol/jwt.h"

#define SUBJECT_MAX 1024

struct issuers {
	struct arena arena;
	struct jwt_issuer *items;
	size_t count;
};

static void issuers_free_auto(struct issuers *issuers)
{
	arena_free(&issuers->arena);
	free(issuers->items);
}

static int issuer_read(const struct config *config, const struct yaml *node, struct arena *arena,
		       struct jwt_issuer *issuer, struct error *err)
{
	static const char *const keys[] = { "issuer", "audience", "jwks_file", NULL };
	AUTO(buf_free) struct buf text = { 0 };
	AUTO(free) char *path = NULL;
	const char *file = NULL;
	struct error cause;

	if (yaml_check_keys(node, keys, err) ||
	    yaml_str(yaml_get(node, "issuer"), &issuer->issuer, err) ||
	    yaml_str(yaml_get(node, "audience"), &issuer->audience, err) ||
	    yaml_str(yaml_get(node, "jwks_file"), &file, err))
		return -EINVAL;
	if (!issuer->issuer || !issuer->audience || !file)
		return yaml_error(node, err,
				  "an issuer needs \"issuer\", \"audience\" and \"jwks_file\"");
	path = config_path(config, file);
	if (yaml_read_text(path, &text, &cause))
		return yaml_error(node, err, "%s", cause.text);
	if (jwks_check(buf_str(&text), &cause))
		return yaml_error(node, err, "%s: %s", path, cause.text);
	issuer->jwks = arena_strdup(arena, text.data);
	return 0;
}

static int issuers_read(const struct config *config, struct issuers *issuers, struct error *err)
{
	static const char *const keys[] = { "issuers", NULL };
	const struct yaml *list = yaml_get(config->identity, "issuers");

	if (yaml_check_keys(config->identity, keys, err))
		return -EINVAL;
	if (list && list->type != YAML_LIST)
		return yaml_error(list, err,
				  "issuers: expected a list of {issuer, audience, jwks_file}");
	YAML_EACH(node, list)
		if (issuer_read(config, node, &issuers->arena,
				ARRAY_PUSH(issuers->items, issuers->count), err))
			return -EINVAL;
	return 0;
}

int identity_check_settings(const struct config *config, struct error *err)
{
	AUTO(issuers_free) struct issuers issuers = { 0 };

	return issuers_read(config, &issuers, err);
}

int identity_verify(const struct config *config, const char *token, struct arena *arena,
		    struct sandbox_info *info, struct error *err)
{
	AUTO(issuers_free) struct issuers issuers = { 0 };
	AUTO(cJSON_Delete) cJSON *claims = NULL;

	if (issuers_read(config, &issuers, err))
		return -EINVAL;
	if (!issuers.count)
		return error_set(
			err, -EINVAL,
			"the identity cannot be checked: the collector's configuration has no \"identity: {issuers: [...]}\"");
	if (jwt_verify(token, issuers.items, issuers.count, &claims, err))
		return error_prefix(err, -EPERM, "the identity is refused");
	if (strlen(json_get_str(claims, "sub")) > SUBJECT_MAX)
		return error_set(err, -EPERM,
				 "the identity is refused: its subject is over %d bytes",
				 SUBJECT_MAX);
	info->identity.issuer = arena_strdup(arena, json_get_str(claims, "iss"));
	info->identity.subject = arena_strdup(arena, json_get_str(claims, "sub"));
	info->identity.expires = jwt_expires(claims);
	return 0;
}

int identity_renew(struct sandbox_info *info, const struct sandbox_info *presented,
		   struct error *err)
{
	if (!presented->identity.subject)
		return 0;
	if (info->identity.subject && !(streq(info->identity.issuer, presented->identity.issuer) &&
					streq(info->identity.subject, presented->identity.subject)))
		return error_set(err, -EPERM,
				 "%s is \"%s\" of %s, and the token is for somebody else",
				 info->name, info->identity.subject, info->identity.issuer);
	info->identity = presented->identity;
	return 0;
}
