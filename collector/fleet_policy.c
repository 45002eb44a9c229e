#include "collector/fleet_policy.h"

#include <fcntl.h>

#include "common/base/file.h"

#define POLICY_FILE "hub-policy.json"
#define LABELS_FILE "hub-labels.json"

static int state_file_write(const char *state, const char *name, const char *text,
			    struct error *err)
{
	AUTO(free) char *path = xprintf("%s/%s", state, name);
	int ret = file_replace(path, text, strlen(text), 0600);

	return ret ? error_set(err, ret, "cannot write %s: %s", path, strerror(-ret)) : 0;
}

static int labels_read(const char *state, struct buf *labels, struct error *err)
{
	AUTO(free) char *path = xprintf("%s/" LABELS_FILE, state);
	AUTO(cJSON_Delete) cJSON *stored = NULL;
	AUTO(buf_free) struct buf text = { 0 };
	int ret = yaml_read_text(path, &text, err);

	if (ret)
		return ret;
	if (json_parse(buf_str(&text), text.len, &stored, err))
		return error_prefix(err, -EINVAL, "%s", path);
	json_get_pairs(stored, "labels", labels);
	return 0;
}

int fleet_labels_pin(const char *state, struct strlist labels, struct error *err)
{
	AUTO(buf_free) struct buf pinned = { 0 }, json = { 0 };
	int ret = labels_read(state, &pinned, err);

	if (ret != -ENOENT)
		return ret;
	json_open(&json, NULL);
	json_pairs(&json, "labels", labels);
	json_close(&json);
	return state_file_write(state, LABELS_FILE, json.data, err);
}

/* It was checked when it was taken. So it stays in force across a change of the key. */
static int own_read(const char *state, const char *in_force, struct fleet_policy *policy,
		    struct error *err)
{
	AUTO(free) char *path = xprintf("%s/" POLICY_FILE, state);
	int ret = 0;

	if (in_force)
		buf_add_str(&policy->text, in_force);
	else
		ret = file_read(AT_FDCWD, path, SIGNED_POLICY_MAX, &policy->text);
	if (ret == -ENOENT)
		return 0;
	if (ret)
		return error_set(err, ret, "cannot read %s: %s", path, strerror(-ret));
	if (signed_policy_read(buf_str(&policy->text), policy->text.len, NULL, &policy->content,
			       NULL))
		return error_set(err, -EINVAL,
				 "%s is damaged; remove it, and the hub sends its policy again",
				 path);
	return 0;
}

static int offer_take(const char *state, const char *offered, const uint8_t *key,
		      struct fleet_policy *policy, struct error *err)
{
	AUTO(buf_free) struct buf labels = { 0 }, wanted = { 0 };
	int64_t own_serial = policy->content.serial;
	int ret;

	fleet_policy_free(policy);
	buf_add_str(&policy->text, offered);
	ret = signed_policy_read(offered, policy->text.len, key, &policy->content, err);
	if (!ret)
		ret = labels_read(state, &labels, err);
	if (ret)
		return ret;
	if (policy->content.serial <= own_serial)
		return error_set(err, -ESTALE,
				 "policy %lld is not newer than policy %lld, which this host has",
				 (long long)policy->content.serial, (long long)own_serial);
	if (signed_policy_is_for(&policy->content, strlist_of(&labels)))
		return 0;
	strlist_join(&wanted, strlist_of(&policy->content.labels), ' ');
	return error_set(
		err, -EACCES,
		"the policy is for hosts with the labels %s, and this is not one of them by %s/" LABELS_FILE,
		wanted.data, state);
}

int fleet_policy_choose(const char *state, const struct config *config, struct fleet_texts texts,
			struct fleet_policy *policy, struct error *err)
{
	const struct yaml *node = yaml_get(config->hub, "policy_key_file");
	AUTO(free) char *path = NULL;
	uint8_t key[PUBLIC_KEY_SIZE];
	const char *file = NULL;
	struct error cause;
	int ret = yaml_str(node, &file, err);

	if (ret)
		return ret;
	if (!file && texts.offered)
		return error_set(
			err, -EACCES,
			"this host takes no policies, since its configuration has no hub.policy_key_file");
	if (!file)
		return 0;
	path = config_path(config, file);
	if (public_key_load(path, key, &cause))
		return yaml_error(node, err, "%s", cause.text);
	ret = own_read(state, texts.in_force, policy, err);
	if (ret || !texts.offered)
		return ret;
	return offer_take(state, texts.offered, key, policy, err);
}

int fleet_policy_store(const char *state, const char *text, struct error *err)
{
	return state_file_write(state, POLICY_FILE, text, err);
}

void fleet_policy_free(struct fleet_policy *policy)
{
	buf_free(&policy->text);
	signed_policy_free(&policy->content);
}
