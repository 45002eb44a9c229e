#include "hub/server/settings.h"

#include "common/base/json.h"
#include "common/base/text.h"

#define HOUR_NS (3600 * NS_PER_SEC)

bool url_is_protected(const char *url)
{
	char host[NI_MAXHOST];
	int port;

	if (!url_authority(url) || !authority_split(url_authority(url), host, &port))
		return false;
	return skip_prefix(url, "https://") || streq(host, "localhost") ||
	       streq(host, "127.0.0.1") || streq(host, "::1");
}

void grant_to_json(struct buf *out, enum role role, struct strlist labels)
{
	json_open(out, NULL);
	json_str(out, "role", role_names[role]);
	json_pairs(out, "labels", labels);
	json_close(out);
}

static int parse_role(struct arena *arena, const struct yaml *node, struct group_role *out,
		      struct error *err)
{
	static const char *const keys[] = { "group", "role", "labels", NULL };
	AUTO(buf_free) struct buf labels = { 0 };
	AUTO(buf_free) struct buf grant = { 0 };
	int role = -1;

	if (yaml_check_keys(node, keys, err) ||
	    yaml_str(yaml_get(node, "group"), &out->group, err) ||
	    yaml_word(yaml_get(node, "role"), "role", role_names, &role, err) ||
	    yaml_pairs(yaml_get(node, "labels"), &labels, err))
		return -EINVAL;
	if (!out->group || role < 0)
		return yaml_error(node, err,
				  "write {group: NAME, role: ROLE}, perhaps with labels");
	grant_to_json(&grant, role, strlist_of(&labels));
	out->grant = arena_strdup(arena, grant.data);
	return 0;
}

static int parse_files(struct arena *arena, const struct config *config, const struct yaml *section,
		       struct oidc_settings *oidc, struct error *err)
{
	const char *secret_file = NULL, *ca_file = NULL;

	if (yaml_str(yaml_get(section, "client_secret_file"), &secret_file, err) ||
	    yaml_str(yaml_get(section, "ca_file"), &ca_file, err))
		return -EINVAL;
	if (ca_file) {
		AUTO(free) char *path = config_path(config, ca_file);

		oidc->ca_file = arena_strdup(arena, path);
	}
	if (secret_file) {
		AUTO(free) char *path = config_path(config, secret_file);
		AUTO(buf_free) struct buf text = { 0 };

		if (yaml_read_text(path, &text, err))
			return -EINVAL;
		oidc->client_secret =
			arena_strndup(arena, buf_str(&text), strcspn(buf_str(&text), "\r\n"));
	}
	return 0;
}

static int parse_oidc(struct arena *arena, const struct config *config, const struct yaml *section,
		      struct oidc_settings *oidc, struct error *err)
{
	static const char *const keys[] = { "issuer", "client_id",  "client_secret_file", "ca_file",
					    "scopes", "name_claim", "groups_claim",	  "session",
					    "roles",  NULL };
	const struct yaml *roles = yaml_get(section, "roles");
	AUTO(buf_free) struct buf scopes = { 0 };
	AUTO(buf_free) struct buf joined = { 0 };

	*oidc = (struct oidc_settings){ .name_claim = "email",
					.groups_claim = "groups",
					.session_ns = 8 * HOUR_NS };
	if (yaml_check_keys(section, keys, err) ||
	    yaml_str(yaml_get(section, "issuer"), &oidc->issuer, err) ||
	    yaml_str(yaml_get(section, "client_id"), &oidc->client_id, err) ||
	    yaml_str(yaml_get(section, "name_claim"), &oidc->name_claim, err) ||
	    yaml_str(yaml_get(section, "groups_claim"), &oidc->groups_claim, err) ||
	    yaml_strings(yaml_get(section, "scopes"), &scopes, err) ||
	    yaml_duration(yaml_get(section, "session"), &oidc->session_ns, err) ||
	    parse_files(arena, config, section, oidc, err))
		return -EINVAL;
	if (!oidc->issuer || !oidc->client_id || !roles || roles->type != YAML_LIST)
		return yaml_error(section, err, "oidc needs issuer, client_id and a list of roles");
	if (!url_is_protected(oidc->issuer))
		return yaml_error(section, err, "the issuer must be https, or on loopback");
	if (oidc->session_ns < NS_PER_SEC || oidc->session_ns > HOUR_NS * 24 * 30)
		return yaml_error(section, err, "a session lasts from 1s to 30d");

	if (!scopes.len) {
		strlist_add(&scopes, "email");
		strlist_add(&scopes, "profile");
	}
	if (!strlist_has(strlist_of(&scopes), "openid"))
		buf_add_str(&joined, "openid ");
	strlist_join(&joined, strlist_of(&scopes), ' ');
	oidc->scopes = arena_strdup(arena, joined.data);

	oidc->roles = arena_alloc(arena, (roles->count + 1) * sizeof(*oidc->roles));
	YAML_EACH(role, roles) {
		if (parse_role(arena, role, &oidc->roles[oidc->role_count++], err))
			return -EINVAL;
	}
	return 0;
}

static int parse_period(const struct yaml *node, int64_t *ns, struct error *err)
{
	if (yaml_duration(node, ns, err))
		return -EINVAL;
	return *ns < NS_PER_SEC ? yaml_error(node, err, "%s must be at least 1s", node->key) : 0;
}

int hub_settings_load(const char *path, const char *listen, struct hub_settings *settings,
		      struct console_settings *console, struct error *err)
{
	static const char *const keys[] = { "console", "oidc",	       "silent_after",
					    "keep",    "keep_bundles", NULL };
	struct arena *arena = &settings->arena;
	AUTO(buf_free) struct buf absolute = { 0 };
	const struct yaml *documents, *map = NULL;
	struct config config = { 0 };

	if (!path && !access(HUB_CONFIG_PATH, F_OK))
		path = HUB_CONFIG_PATH;
	if (path) {
		if (yaml_read(arena, path, &documents, err) ||
		    yaml_merge_documents(arena, documents, &map, err))
			return -EINVAL;
		path_absolute(&absolute, path);
	}
	config.path = absolute.data;
	config.console = yaml_get(map, "console");
	settings->silent_after_ns = 120 * NS_PER_SEC;
	settings->keep_ns = HOUR_NS * 24 * 30;
	settings->keep_bundles_ns = HOUR_NS * 24 * 365;
	if (yaml_check_keys(map, keys, err) ||
	    parse_period(yaml_get(map, "silent_after"), &settings->silent_after_ns, err) ||
	    parse_period(yaml_get(map, "keep"), &settings->keep_ns, err) ||
	    parse_period(yaml_get(map, "keep_bundles"), &settings->keep_bundles_ns, err) ||
	    console_settings_parse(&config, listen, console, err))
		return -EINVAL;
	if (!console->listen_given)
		console->port = HUB_DEFAULT_PORT;
	if (yaml_get(map, "oidc"))
		return parse_oidc(arena, &config, yaml_get(map, "oidc"), &settings->oidc, err);
	return 0;
}

void hub_settings_free(struct hub_settings *settings)
{
	arena_free(&settings->arena);
}
