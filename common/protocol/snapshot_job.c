#include "common/protocol/snapshot_job.h"

#include <openssl/crypto.h>

#include "common/base/text.h"

#define MAX_SIZE_DEFAULT 5000000000LL
#define MAX_AGE_DEFAULT (7LL * 24 * 3600 * NS_PER_SEC)
#define PATHS_MAX (64 << 10) /* bytes in all */

int snapshot_settings_parse(struct config *config, struct snapshot_settings *out, struct error *err)
{
	static const char *const keys[] = { "max_size", "max_age", "key_file", NULL };
	struct snapshot_settings settings = { MAX_SIZE_DEFAULT, MAX_AGE_DEFAULT, NULL };
	const struct yaml *section = config->snapshots;

	if (yaml_check_keys(section, keys, err) ||
	    yaml_size(yaml_get(section, "max_size"), &settings.max_size, err) ||
	    yaml_duration(yaml_get(section, "max_age"), &settings.max_age, err) ||
	    yaml_str(yaml_get(section, "key_file"), &settings.key_file, err))
		return -EINVAL;
	if (settings.max_size <= 0 || settings.max_age <= 0)
		return yaml_error(
			section, err,
			"snapshots: max_size and max_age must be above 0; to take none, put \"snapshots: {enabled: false}\" in the profile");
	if (settings.key_file) {
		AUTO(free) char *absolute = config_path(config, settings.key_file);

		settings.key_file = arena_strdup(&config->arena, absolute);
	}
	*out = settings;
	return 0;
}

/* This layout is stored, so it must not change. */
void workspace_codec(struct codec *codec, struct workspace *workspace)
{
	codec_text(codec, &workspace->sandbox_id);
	codec_text(codec, &workspace->sandbox_name);
	codec_text(codec, &workspace->profile);
	codec_text(codec, &workspace->path);
	codec_list(codec, &workspace->exclude);
	codec_number(codec, &workspace->max_size);
	codec_number(codec, &workspace->owner);
	codec_text(codec, &workspace->cgroup);
	codec_number(codec, &workspace->cgroup_id);
	codec_number(codec, &workspace->access.uid);
	codec_number(codec, &workspace->access.gid);
	codec_list(codec, &workspace->access.groups);
	codec_number(codec, &workspace->access.root_mount);
	codec_number(codec, &workspace->access.root_inode);
	codec_text(codec, &workspace->access.host_path);
	codec_flag(codec, &workspace->access.through_init);
}

void snapshot_job_codec(struct codec *codec, struct snapshot_job *job)
{
	codec_number(codec, &job->action);
	codec_number(codec, &job->settings.max_size);
	codec_number(codec, &job->settings.max_age);
	codec_text(codec, &job->settings.key_file);
	codec_text(codec, &job->sandbox);
	codec_number(codec, &job->caller);
	codec_text(codec, &job->by);
	workspace_codec(codec, &job->live);
	codec_list(codec, &job->live_ids);
	codec_text(codec, &job->cause);
	codec_text(codec, &job->ref);
	codec_number(codec, &job->pid);
	codec_flag(codec, &job->even_at_home);
	codec_text(codec, &job->series);
	codec_number(codec, &job->discarded_until);
	codec_text(codec, &job->snapshot);
	codec_list(codec, &job->paths);
	codec_flag(codec, &job->patch);
	codec_flag(codec, &job->dry_run);
	codec_number(codec, &job->limit);
}

bool snapshot_hex_decode(struct buf *out, const char *hex)
{
	size_t room = strlen(hex) / 2, len = 0;
	char *at = buf_reserve(out, room);

	if (!OPENSSL_hexstr2buf_ex((unsigned char *)at, room, &len, hex, '\0') ||
	    memchr(at, 0, len))
		return false;
	buf_truncate(out, out->len + len);
	return true;
}

/* A list that is not understood must fail, since no paths at all would mean all of them. */
static int paths_add(const cJSON *request, const char *key, struct buf *paths, struct error *err)
{
	const cJSON *list = json_get(request, key), *item;
	bool good = !list || cJSON_IsArray(list);

	cJSON_ArrayForEach(item, list) {
		const char *text = cJSON_GetStringValue(item);

		if (!text || !*text)
			good = false;
		else if (streq(key, "paths"))
			buf_add_str(paths, text);
		else
			good = good && snapshot_hex_decode(paths, text);
		buf_add_char(paths, '\0');
	}
	if (!good)
		return error_set(err, -EINVAL, "expected a list of paths, none of them empty");
	if (paths->len > PATHS_MAX)
		return error_set(err, -E2BIG,
				 "too many paths: the limit is 64 KiB in all; name their folder");
	return 0;
}

int snapshot_job_from_request(struct arena *arena, const cJSON *request, struct snapshot_job *job,
			      struct error *err)
{
	static const char *const ops[] = { [SNAPSHOT_LIST] = "snapshots",
					   [SNAPSHOT_TAKE] = "snapshot",
					   [SNAPSHOT_DIFF] = "diff",
					   [SNAPSHOT_UNDO] = "undo",
					   NULL };
	const char *op = json_get_str(request, "op");
	AUTO(buf_free) struct buf paths = { 0 };

	job->action = word_index(op ? op : "", ops);
	job->sandbox = arena_strdup(arena, json_get_str(request, "sandbox"));
	job->by = arena_strdup(arena, json_get_str(request, "by"));
	job->cause = CAUSE_MANUAL;
	job->even_at_home = true;
	job->snapshot = arena_strdup(
		arena, json_get_str(request, job->action == SNAPSHOT_UNDO ? "to" : "from"));
	job->patch = json_get_bool(request, "patch");
	job->dry_run = json_get_bool(request, "dry_run");
	job->limit = json_get_int(request, "limit", -1);
	if (job->action < 0)
		return error_set(err, -EINVAL, "not a request about snapshots");
	if (job->sandbox ? !*job->sandbox : job->action != SNAPSHOT_LIST)
		return error_set(err, -EINVAL, "name a sandbox");
	if (job->snapshot && !*job->snapshot)
		return error_set(err, -EINVAL, "a snapshot's id cannot be empty");
	if (paths_add(request, "paths", &paths, err) ||
	    paths_add(request, "paths_hex", &paths, err))
		return -EINVAL;
	job->paths = strlist_copy(arena, strlist_of(&paths));
	return 0;
}

void snapshot_report_codec(struct codec *codec, struct snapshot_report *report)
{
	codec_number(codec, &report->type);
	codec_number(codec, &report->pid);
	codec_blob(codec, &report->record, &report->record_len);
	codec_flag(codec, &report->unwanted);
	codec_text(codec, &report->id);
	codec_text(codec, &report->series);
	codec_text(codec, &report->reason);
	codec_list(codec, &report->unsaved);
}
