#include "common/protocol/snapshot_job.h"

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

int snapshot_job_from_message(const struct message *message, struct snapshot_job *job,
			      struct error *err)
{
	static const enum snapshot_action actions[MESSAGE_COUNT] = {
		[MESSAGE_SNAPSHOTS] = SNAPSHOT_LIST,
		[MESSAGE_SNAPSHOT] = SNAPSHOT_TAKE,
		[MESSAGE_DIFF] = SNAPSHOT_DIFF,
		[MESSAGE_UNDO] = SNAPSHOT_UNDO,
	};

	if (message->sandbox ? !*message->sandbox : message->type != MESSAGE_SNAPSHOTS)
		return error_set(err, -EINVAL, "name a sandbox");
	if (message->snapshot && !*message->snapshot)
		return error_set(err, -EINVAL, "a snapshot's id cannot be empty");
	if (message->paths.len > PATHS_MAX)
		return error_set(err, -E2BIG,
				 "too many paths: the limit is 64 KiB in all; name their folder");
	if (strlist_has(message->paths, ""))
		return error_set(err, -EINVAL, "a path cannot be empty");
	*job = (struct snapshot_job){ .action = actions[message->type],
				      .sandbox = message->sandbox,
				      .by = message->by,
				      .cause = CAUSE_MANUAL,
				      .even_at_home = true,
				      .snapshot = message->snapshot,
				      .paths = message->paths,
				      .patch = message->patch,
				      .dry_run = message->dry_run,
				      .limit = message->limit };
	if (!message->limit && !message->counts_only)
		job->limit = -1;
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
